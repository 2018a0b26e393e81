/* Has the writer delete a name's history, while the cycles go on. */
#include <stdlib.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/saved_state.h"
#include "userspace/kernel/clock.h"

/* A client gives up on a daemon that is silent for a minute. */
#define PROGRESS_INTERVAL (20 * SECOND)

/* The client may mean a copy of the store, and then deletes from that by itself. */
static bool check_request(const struct daemon *daemon, const struct request *request, struct error *error)
{
	char *own = realpath(daemon->options.state_dir, NULL);
	bool same = own && !strcmp(own, request->text);

	free(own);
	if (!same)
		return error_set(error, ERROR_NO_DAEMON, "the daemon has its store in %s", daemon->options.state_dir);
	return strlen(request->name) <= QUERY_NAME_LIMIT || registry_check_name(request->name, error);
}

/* The writer keeps one outcome, which the request that asked has yet to take. */
static bool another_is_under_way(const struct daemon *daemon)
{
	for (const struct queued_request *queued_request = daemon->request_queue; queued_request;
	     queued_request = queued_request->next)
		if (queued_request->deleting && !queued_request->done)
			return true;
	return false;
}

/* The input log may hold the very rows that are to go. Saving every query drops it, with this cycle's commit. */
static void empty_log(struct daemon *daemon, struct queued_request *queued_request)
{
	saved_state_want_all(daemon->registry.queries);
	queued_request->log_emptied = true;
	cycle_urge(daemon);
}

bool deletion_run(struct daemon *daemon, struct queued_request *queued_request, struct error *error)
{
	const char *name = queued_request->request->name;

	if (!queued_request->deleting) {
		if (!check_request(daemon, queued_request->request, error))
			return false;
		if (!queued_request->log_emptied)
			empty_log(daemon, queued_request);
		else if (!another_is_under_way(daemon) && writer_delete(daemon->writer, name))
			queued_request->deleting = clock_boot();
		queued_request->done = false;
		return true;
	}
	queued_request->done = writer_has_deleted(daemon->writer, error);
	if (!queued_request->done && clock_boot() - queued_request->deleting >= PROGRESS_INTERVAL) {
		client_send_notice(queued_request->client, "the store is still being written anew");
		queued_request->deleting = clock_boot();
	}
	if (!queued_request->done)
		return true;
	if (error->kind)
		return false;
	journal_say(LOG_NOTICE, "history-deleted", name, "the history of %s has been deleted", name);
	client_finish(queued_request->client, NULL);
	queued_request->client = NULL;
	return true;
}
