#include "userspace/daemon/requests/feed_status.h"

#include <stdlib.h>

#include "cql/exec/executor_pending.h"
#include "userspace/daemon/queries/query_work.h"

int64_t feed_began(const struct request *request)
{
	return strtoll(request->text, NULL, 10);
}

static bool is_reading(const struct standing *query, const struct request *request)
{
	return feed_began(request) && query->state == STANDING_RUNNING && query->executor && !query->leaving &&
	       standing_uses(query, request->name);
}

static bool has_rows_queued(const struct standing *query, int64_t time)
{
	for (const struct queued_call *call = query->queue.first; call; call = call->next)
		if (call->call.kind == CALL_PUSH && call->call.time <= time)
			return true;
	return false;
}

/* The time that its answers must reach. Its sums can be checked only between calls, so a busy one is given longer,
 * unless it is busy with later rows, whose own feed will check them. */
static int64_t last_awaited(const struct standing *query, int64_t time)
{
	int64_t limit = time + FED_TICKS_WITHIN;

	return work_is_between_calls(query) || query->progress.made < query->progress.last_fed
		       ? executor_pending_last_tick(query->executor, time, limit)
		       : limit;
}

/* A reader that is behind either catches up or gives way, so every wait ends. */
bool feed_status_waits(const struct daemon *daemon, const struct request *request, int64_t taken)
{
	int64_t time = taken + monitor_epoch(daemon->monitor);

	if (daemon->cycle.last)
		return false;
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (is_reading(query, request) &&
		    (has_rows_queued(query, time) || last_awaited(query, time) > query->progress.sealed))
			return true;
	return false;
}

static const char *name_of(const char *name)
{
	return *name ? name : "a one-off query";
}

bool feed_status_check(const struct daemon *daemon, const struct request *request, struct error *error)
{
	const struct reader_failure *past = registry_reader_failure(&daemon->registry, request->name);
	struct error cause;

	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->state == STANDING_FAILED && !query->leaving && standing_uses(query, request->name))
			return error_set(error, ERROR_INCOMPLETE,
					 "the rows were fed, but %s, which reads them, has failed: %s; it starts "
					 "again by itself, or at once with 'pktql reload'",
					 query->name, query->failure.message);
	if (past && feed_began(request) && past->removed >= feed_began(request))
		return error_set(error, ERROR_INCOMPLETE,
				 "the rows were fed, but %s, which read them, failed meanwhile: %s",
				 name_of(past->query), past->cause.message);
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (is_reading(query, request) && query->progress.gave_way >= feed_began(request))
			return error_set(
				error, ERROR_INCOMPLETE,
				"the rows were fed, but %s, which reads them, could not keep up and dropped some",
				standing_title(query));
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (is_reading(query, request) && work_is_between_calls(query) &&
		    !executor_pending_sums_fit(query->executor, &cause))
			return error_set(error, ERROR_INCOMPLETE,
					 "the rows were fed, but %s, which reads them, will fail when its window ends, "
					 "unless later rows undo this: %s",
					 standing_title(query), cause.message);
	return true;
}
