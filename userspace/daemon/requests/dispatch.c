/* Takes each client's request to where it is answered. */
#include "userspace/daemon/journal.h"
#include "userspace/daemon/requests/reports.h"

static void refuse_for_memory(struct client *client)
{
	struct error error;

	error_no_memory(&error);
	client_finish(client, &error);
}

static void follow(struct standing *query, struct client *client, bool once)
{
	if (!standing_listen(query, client, once))
		refuse_for_memory(client);
}

/* A first answer that is about to come is waited for, until the query turns out to be behind. */
static void show(const struct daemon *daemon, struct standing *query, struct client *client)
{
	if (query->latest) {
		client_send_block(client, query->latest);
	} else if (query->plan->heading.events) {
		client_send_notice(client, "it has had no event yet");
	} else if (standing_answers_soon(query) && (daemon->hooks.hash || !query->scan_count)) {
		follow(query, client, true);
		return;
	} else {
		client_send_notice(
			client, !daemon->hooks.hash
					? "there is no answer yet, and no interface is watched; see pktql-load attach"
				: query->plan->heading.streamed
					? "there is no row yet"
					: "there is no answer yet: its first window has not ended");
	}
	client_finish(client, NULL);
}

/* A reload compiles the same text again, so by itself it cannot help a query that does not compile. */
static const char *advice_for(const struct standing *failed)
{
	if (failed->plan)
		return "it starts again by itself, or at once with 'pktql reload'";
	if (failed->stored.from_file)
		return "correct its file in queries.d, or the table or view that it reads, and then run 'pktql reload'";
	return "'pktql rm' it and add a corrected query, or correct the table or view that it reads and run 'pktql "
	       "reload'";
}

static void look_at_query(struct daemon *daemon, struct client *client, const struct request *request)
{
	struct error error;
	struct standing *query = registry_require(&daemon->registry, request->name, &error);

	if (!query) {
		client_finish(client, &error);
	} else if (query->is_view) {
		error_set(&error, ERROR_USAGE,
			  "%s is a definition, and has no answers; query it, as in SELECT * FROM %s", query->name,
			  query->name);
		client_finish(client, &error);
	} else if (request->kind == REQUEST_MAPS && query->plan) {
		report_contents(daemon, client, query, request->per_cpu);
	} else if (query->state == STANDING_FAILED) {
		error_set(&error, ERROR_RUNTIME, "%s has failed: %s; %s", query->name, query->failure.message,
			  advice_for(query));
		client_finish(client, &error);
	} else {
		client_send_heading(client, &query->plan->heading);
		if (request->kind == REQUEST_SHOW)
			show(daemon, query, client);
		else
			follow(query, client, false);
	}
}

bool requests_only_looks(enum request_kind kind)
{
	return kind == REQUEST_STATUS || kind == REQUEST_LIST || kind == REQUEST_SHOW || kind == REQUEST_TAIL ||
	       kind == REQUEST_MAPS || kind == REQUEST_SHARING || kind == REQUEST_DEFINITION || kind == REQUEST_COLUMNS;
}

void requests_look(struct daemon *daemon, struct client *client, const struct request *request)
{
	if (request->kind == REQUEST_STATUS)
		report_status(daemon, client);
	else if (request->kind == REQUEST_LIST)
		report_queries(daemon, client);
	else if (request->kind == REQUEST_DEFINITION)
		report_definition(daemon, client, request->name);
	else if (request->kind == REQUEST_COLUMNS)
		report_columns(daemon, client, request->name);
	else if (request->kind == REQUEST_SHARING)
		report_sharing(daemon, client, request->text);
	else if (request->kind == REQUEST_MAPS && !*request->name)
		report_tables(daemon, client, request->per_cpu);
	else
		look_at_query(daemon, client, request);
}

/* A one-off query ends at the next flip; anything else that the client waits for ends now. */
static void stop(struct daemon *daemon, struct client *client)
{
	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		if (!query->stored.id && query->listeners && query->listeners->client == client) {
			query->wants_to_leave = true;
			cycle_urge(daemon);
			return;
		}
		standing_forget(query, client);
	}
	request_queue_forget(daemon, client);
	client_finish(client, NULL);
}

static void take_request(struct server_handler *handler, struct client *client, const struct request *request)
{
	struct daemon *daemon = DAEMON_OF(handler, handler);

	if (request->kind == REQUEST_STOP) {
		stop(daemon, client);
	} else if (!daemon->ready || !requests_only_looks(request->kind)) {
		if (!request_queue_add(daemon, request->kind, client, request))
			refuse_for_memory(client);
	} else {
		requests_look(daemon, client, request);
	}
}

static void lose_client(struct server_handler *handler, struct client *client, const char *why)
{
	struct daemon *daemon = DAEMON_OF(handler, handler);

	if (why)
		journal_say(LOG_WARNING, "client-dropped", NULL, "a client was dropped: %s", why);
	request_queue_forget(daemon, client);
	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		if (standing_forget(query, client) && !query->stored.id) {
			query->abandoned = query->wants_to_leave = true;
			cycle_wake(daemon);
			cycle_urge(daemon);
		}
	}
}

void requests_start(struct daemon *daemon)
{
	daemon->handler = (struct server_handler){ .request = take_request, .gone = lose_client };
}
