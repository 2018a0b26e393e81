/* Has the writer delete a name's history, while the cycles go on. */
#include <stdlib.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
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
	return strlen(request->name) <= QUERY_NAME_LIMIT || roster_check_name(request->name, error);
}

/* The writer keeps one outcome, which the errand that asked has yet to take. */
static bool another_is_under_way(const struct daemon *daemon)
{
	for (const struct errand *errand = daemon->errands; errand; errand = errand->next)
		if (errand->deleting && !errand->done)
			return true;
	return false;
}

bool deletion_run(struct daemon *daemon, struct errand *errand, struct error *error)
{
	const char *name = errand->request->name;

	if (!errand->deleting) {
		if (!check_request(daemon, errand->request, error))
			return false;
		if (!another_is_under_way(daemon) && writer_delete(daemon->writer, name))
			errand->deleting = clock_boot();
		errand->done = false;
		return true;
	}
	errand->done = writer_has_deleted(daemon->writer, error);
	if (!errand->done && clock_boot() - errand->deleting >= PROGRESS_INTERVAL) {
		client_send_notice(errand->client, "the store is still being written anew");
		errand->deleting = clock_boot();
	}
	if (!errand->done)
		return true;
	if (error->kind)
		return false;
	journal_say(LOG_NOTICE, "history-deleted", name, "the history of %s has been deleted", name);
	client_finish(errand->client, NULL);
	errand->client = NULL;
	return true;
}
