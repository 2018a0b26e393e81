/* The requests that change what is counted. */
#include <stdlib.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/requests/feed_status.h"
#include "userspace/kernel/clock.h"

bool errands_add(struct daemon *daemon, enum request_kind kind, struct client *client, const struct request *request)
{
	struct errand **link = &daemon->errands;

	while (*link)
		link = &(*link)->next;
	*link = malloc(sizeof **link);
	if (*link)
		**link = (struct errand){ kind, client, .request = request };
	cycle_urge(daemon);
	return *link;
}

/* Its request has gone with it, so one that has not been run never is. */
void errands_forget(struct daemon *daemon, const struct client *client)
{
	for (struct errand *errand = daemon->errands; errand; errand = errand->next) {
		if (errand->client == client) {
			errand->client = NULL;
			errand->done = true;
		}
	}
}

struct standing *errands_admit(struct daemon *daemon, const char *name, const char *text, bool from_file,
			       struct error *error)
{
	struct standing *query = *name && !roster_check_name(name, error)
					 ? NULL
					 : roster_admit(&daemon->roster, name, text, from_file, error);
	const char *iface = daemon->hooks.stripping;

	/* At start-up, one of queries.d may take over from a query whose definition and state were lost. */
	if (query && !daemon->cycle.started)
		query->revived = store_has_lost_definitions(daemon->store);
	if (!query || !iface || !plan_reads(query->plan, PACKET_FIELD(vlan)))
		return query;
	roster_withdraw(&daemon->roster, query);
	error_set(error, ERROR_USAGE,
		  "%s strips VLAN tags before XDP sees them, so vlan would be wrong; "
		  "run 'ethtool -K %s " IFACE_KEEP_TAGS "', or attach it with --mode tc",
		  iface, iface);
	return NULL;
}

/* Adding a query again does nothing, or restarts it if it has failed. */
static bool add_named(struct daemon *daemon, const struct request *request, struct error *error)
{
	struct standing *old = roster_find(&daemon->roster, request->name);

	if (!roster_check_name(request->name, error))
		return false;
	if (old && strcmp(old->stored.text, request->text) != 0)
		return error_set(error, ERROR_USAGE, "another query is called '%s'; 'pktql rm %s' removes it",
				 old->name, old->name);
	if (old && old->state != STANDING_FAILED)
		return true;
	if (!errands_admit(daemon, request->name, request->text, old && old->stored.from_file, error))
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

	struct standing *trial = roster_compile(
		&daemon->roster, &(struct stored_query){ 0, "", request->text, .made = clock_real() }, error);

	if (!trial)
		return false;
	named.name = trial->plan->defines;

	bool good =
		named.name ? add_named(daemon, &named, error)
			   : error_set(error, ERROR_USAGE, "add takes a name and a query: pktql add NAME 'SELECT ...'");

	standing_free(trial, NULL);
	return good;
}

static bool remove_query(struct daemon *daemon, const struct request *request, struct error *error)
{
	struct standing *query = roster_require(&daemon->roster, request->name, error);

	if (query && query->stored.from_file)
		return error_set(error, ERROR_USAGE,
				 "%s comes from queries.d; remove %s.cql there, and run 'pktql reload'", query->name,
				 query->name);

	const struct standing *user = query ? roster_find_user(&daemon->roster, query) : NULL;

	if (user)
		return error_set(error, ERROR_USAGE, "%s is used by %s; remove that first", query->name,
				 user->stored.id ? user->name : "a one-off query");
	if (query)
		query->leaving = true;
	return query;
}

/* The client is the query's from here on. */
static bool run_one_off(struct daemon *daemon, struct errand *errand, struct error *error)
{
	struct standing *query = errands_admit(daemon, "", errand->request->text, false, error);

	if (!query)
		return false;
	query->leaving = !standing_listen(query, errand->client, false);
	if (query->leaving)
		return error_no_memory(error);
	query->previews = errand->request->previews;
	client_send_heading(errand->client, &query->plan->heading);
	errand->client = NULL;
	return true;
}

/* One reads its tables at a time, and the other errands go on meanwhile. */
static bool must_wait(const struct daemon *daemon, const struct errand *reload)
{
	for (const struct errand *errand = daemon->errands; errand; errand = errand->next)
		if (errand->loading)
			return errand != reload || !loading_has_ended(errand->loading);
	return false;
}

static bool reload(struct daemon *daemon, struct errand *errand, struct error *error)
{
	roster_make_room_for_tables(&daemon->roster);
	if (!errand->loading && !must_wait(daemon, errand))
		errand->loading = reload_begin(daemon, error);
	errand->done = !must_wait(daemon, errand);
	if (!errand->done || (errand->loading && reload_finish(daemon, errand->loading, error)))
		return true;
	journal_say(LOG_ERR, "reload-failed", NULL, "the reload failed, and nothing has changed: %s", error->message);
	return false;
}

static bool run(struct daemon *daemon, struct errand *errand, struct error *error)
{
	switch (errand->kind) {
	case REQUEST_ADD:
		return add(daemon, errand->request, error);
	case REQUEST_REMOVE:
		return remove_query(daemon, errand->request, error);
	case REQUEST_QUERY:
		return run_one_off(daemon, errand, error);
	case REQUEST_FEED:
		if (!feeding_take(daemon, errand->request, error))
			return false;
		errand->taken = clock_boot();
		return true;
	case REQUEST_DELETE:
		return deletion_run(daemon, errand, error);
	case REQUEST_RELOAD:
		return reload(daemon, errand, error);
	default:
		return true; /* every cycle looks at the hooks */
	}
}

void errands_run(struct daemon *daemon)
{
	struct error error;

	for (struct errand *errand = daemon->errands; errand; errand = errand->next) {
		bool due = !errand->done;

		errand->done = true;
		if (due && !run(daemon, errand, &error) && errand->client) {
			client_finish(errand->client, &error);
			errand->client = NULL;
		}
		if (errand->done) {
			loading_free(errand->loading);
			errand->loading = NULL;
		}
	}
}

void errands_answer(struct daemon *daemon, const struct error *why)
{
	for (struct errand **link = &daemon->errands, *errand; (errand = *link);) {
		bool looks = requests_only_looks(errand->kind);
		bool waits =
			errand->client && errand->taken && feed_status_waits(daemon, errand->request, errand->taken);
		struct error lacking;

		if (!why && (waits || !(looks ? daemon->ready : errand->done))) {
			link = &errand->next;
			continue;
		}
		if (errand->client && !why && !looks && errand->kind != REQUEST_RESCAN && daemon->store_trouble.kind)
			client_send_notice(
				errand->client,
				"this is in force, but will survive a restart only once the store can be written");
		if (errand->client && !why && looks)
			requests_look(daemon, errand->client, errand->request);
		else if (errand->client && !why && errand->kind == REQUEST_FEED && errand->request->last &&
			 !feed_status_check(daemon, errand->request, &lacking))
			client_finish(errand->client, &lacking);
		else if (errand->client)
			client_finish(errand->client, why);
		*link = errand->next;
		loading_free(errand->loading);
		free(errand);
	}
}
