/* The requests that change what is counted. */
#include <stdlib.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/requests/feed_status.h"
#include "userspace/kernel/clock.h"

bool request_queue_add(struct daemon *daemon, enum request_kind kind, struct client *client,
		       const struct request *request)
{
	struct queued_request **link = &daemon->request_queue;
	int64_t now = clock_boot();

	while (*link)
		link = &(*link)->next;
	*link = malloc(sizeof **link);
	if (*link)
		**link = (struct queued_request){
			.kind = kind, .client = client, .request = request, .came = now, .told = now
		};

	bool added = *link;

	if (kind == REQUEST_FEED)
		feeding_serve(daemon);
	else
		cycle_urge(daemon);
	return added;
}

/* Its request has gone with it, so one that has not been run never is. */
void request_queue_forget(struct daemon *daemon, const struct client *client)
{
	for (struct queued_request *queued_request = daemon->request_queue; queued_request;
	     queued_request = queued_request->next) {
		if (queued_request->client == client) {
			queued_request->client = NULL;
			queued_request->done = true;
		}
	}
}

struct standing *request_queue_admit(struct daemon *daemon, const char *name, const char *text, bool from_file,
				     struct error *error)
{
	struct standing *query = *name && !registry_check_name(name, error)
					 ? NULL
					 : registry_admit(&daemon->registry, name, text, from_file, error);
	const char *iface = daemon->hooks.stripping;

	/* At start-up, one of queries.d may take over from a query whose definition and state were lost. */
	if (query && !daemon->cycle.started)
		query->revived = store_has_lost_definitions(daemon->store);
	if (!query || !iface || !plan_reads(query->plan, PACKET_FIELD(vlan)))
		return query;
	registry_withdraw(&daemon->registry, query);
	error_set(error, ERROR_USAGE,
		  "%s strips VLAN tags before XDP sees them, so vlan would be wrong; "
		  "run 'ethtool -K %s " IFACE_KEEP_TAGS "', or attach it with --mode tc",
		  iface, iface);
	return NULL;
}

/* Adding a query again does nothing, or restarts it if it has failed. */
static bool add_named(struct daemon *daemon, const struct request *request, struct error *error)
{
	struct standing *old = registry_find(&daemon->registry, request->name);

	if (!registry_check_name(request->name, error))
		return false;
	if (old && strcmp(old->stored.text, request->text) != 0)
		return error_set(error, ERROR_USAGE, "another query is called '%s'; 'pktql rm %s' removes it",
				 old->name, old->name);
	if (old && old->state != STANDING_FAILED)
		return true;
	if (!request_queue_admit(daemon, request->name, request->text, old && old->stored.from_file, error))
		return false;
	if (old)
		old->leaving = true;
	return true;
}

/* A definition brings its own name. */
static bool add(struct daemon *daemon, const struct request *request, struct error *error)
{
	struct request named = *request;

	if (*request->name)
		return add_named(daemon, request, error);

	struct standing *trial = registry_compile(
		&daemon->registry,
		&(struct stored_query){ .id = 0, .name = "", .text = request->text, .made = clock_real() }, error);

	if (!trial)
		return false;
	named.name = trial->defines;

	bool good =
		named.name ? add_named(daemon, &named, error)
			   : error_set(error, ERROR_USAGE, "add takes a name and a query: pktql add NAME 'SELECT ...'");

	standing_free(trial, NULL);
	return good;
}

static bool remove_query(struct daemon *daemon, const struct request *request, struct error *error)
{
	struct standing *query = registry_require(&daemon->registry, request->name, error);

	if (query && query->stored.from_file)
		return error_set(error, ERROR_USAGE,
				 "%s comes from queries.d; remove %s.cql there, and run 'pktql reload'", query->name,
				 query->name);

	const struct standing *user = query ? registry_find_user(&daemon->registry, query) : NULL;

	if (user)
		return error_set(error, ERROR_USAGE, "%s is used by %s; remove that first", query->name,
				 standing_title(user));
	if (query)
		query->leaving = true;
	return query;
}

/* The client is the query's from here on. */
static bool run_one_off(struct daemon *daemon, struct queued_request *queued_request, struct error *error)
{
	struct standing *query = request_queue_admit(daemon, "", queued_request->request->text, false, error);

	if (!query)
		return false;
	query->leaving = !standing_listen(query, queued_request->client, false);
	if (query->leaving)
		return error_no_memory(error);
	query->previews = queued_request->request->previews;
	client_send_heading(queued_request->client, &query->plan->heading);
	queued_request->client = NULL;
	return true;
}

/* One reads its tables at a time, and the other requests go on meanwhile. */
static bool must_wait(const struct daemon *daemon, const struct queued_request *reload)
{
	for (const struct queued_request *queued_request = daemon->request_queue; queued_request;
	     queued_request = queued_request->next)
		if (queued_request->loading)
			return queued_request != reload || !loading_has_ended(queued_request->loading);
	return false;
}

static bool reload(struct daemon *daemon, struct queued_request *queued_request, struct error *error)
{
	registry_make_room_for_tables(&daemon->registry);
	if (!queued_request->loading && !must_wait(daemon, queued_request))
		queued_request->loading = reload_begin(daemon, error);
	queued_request->done = !must_wait(daemon, queued_request);
	if (!queued_request->done || (queued_request->loading && reload_finish(daemon, queued_request->loading, error)))
		return true;
	journal_say(LOG_ERR, "reload-failed", NULL, "the reload failed, and nothing has changed: %s", error->message);
	return false;
}

static bool run(struct daemon *daemon, struct queued_request *queued_request, struct error *error)
{
	switch (queued_request->kind) {
	case REQUEST_ADD:
		return add(daemon, queued_request->request, error);
	case REQUEST_REMOVE:
		return remove_query(daemon, queued_request->request, error);
	case REQUEST_QUERY:
		return run_one_off(daemon, queued_request, error);
	case REQUEST_FEED:
		feeding_before_switch(daemon, queued_request);
		return true;
	case REQUEST_DELETE:
		return deletion_run(daemon, queued_request, error);
	case REQUEST_RELOAD:
		return reload(daemon, queued_request, error);
	default:
		return true; /* every cycle looks at the hooks */
	}
}

void request_queue_run(struct daemon *daemon)
{
	struct error error;

	for (struct queued_request *queued_request = daemon->request_queue; queued_request;
	     queued_request = queued_request->next) {
		bool due = !queued_request->done;

		queued_request->done = true;
		if (due && !run(daemon, queued_request, &error) && queued_request->client) {
			client_finish(queued_request->client, &error);
			queued_request->client = NULL;
		}
		if (queued_request->done) {
			loading_free(queued_request->loading);
			queued_request->loading = NULL;
		}
	}
}

void request_queue_answer(struct daemon *daemon, const struct error *why)
{
	for (struct queued_request **link = &daemon->request_queue, *queued_request; (queued_request = *link);) {
		bool looks = requests_only_looks(queued_request->kind);
		bool waits = queued_request->client && queued_request->taken &&
			     feed_status_waits(daemon, queued_request->request, queued_request->taken);
		struct error lacking;

		if (!why && queued_request->client && queued_request->kind == REQUEST_FEED)
			feeding_tell_of_wait(daemon, queued_request);
		if (!why && (waits || !(looks ? daemon->ready : queued_request->done))) {
			link = &queued_request->next;
			continue;
		}
		if (queued_request->client && !why && !looks && queued_request->kind != REQUEST_RESCAN &&
		    daemon->store_trouble.kind)
			client_send_notice(
				queued_request->client,
				"this is in force, but will survive a restart only once the store can be written");
		if (queued_request->client && !why && looks)
			requests_look(daemon, queued_request->client, queued_request->request);
		else if (queued_request->client && !why && queued_request->kind == REQUEST_FEED &&
			 queued_request->request->last && !feed_status_check(daemon, queued_request->request, &lacking))
			client_finish(queued_request->client, &lacking);
		else if (queued_request->client)
			client_finish(queued_request->client, why);
		*link = queued_request->next;
		loading_free(queued_request->loading);
		free(queued_request);
	}
}
