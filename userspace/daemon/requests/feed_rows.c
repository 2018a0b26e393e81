/* Rows that `pktql feed` sends to a declared stream. They belong to the tick in which they are taken. */
#include <strings.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/kernel/clock.h"

/* A feed's rows are worked on at once for this long, so that it goes as fast as its readers do. */
#define FEED_SLICE (10 * MILLISECOND)

/* It waits while a reader is this far behind, or has this share of the memory for input. */
#define FEED_LAG (500 * MILLISECOND)
enum { FEED_BACKLOG_SHARE = 16 };

const struct standing *feeding_find(const struct daemon *daemon, const char *name, struct error *error)
{
	const struct standing *stream = registry_find(&daemon->registry, name);

	if (stream && stream->plan && stream->plan->definition == DEFINES_STREAM)
		return stream;
	error_set(error, ERROR_USAGE, "no stream is called '%s'; declare it with pktql add 'CREATE STREAM %s (...)'",
		  name, name);
	return NULL;
}

bool feeding_is_behind(const struct daemon *daemon, const char *name)
{
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if ((query->queue.memory > pool_input_limit(&daemon->registry.pool) / FEED_BACKLOG_SHARE ||
		     work_lag(query) > FEED_LAG) &&
		    standing_uses(query, name))
			return true;
	return false;
}

/* Whether it reads them. */
static bool queue_rows(struct standing *query, const char *stream, struct chunk *rows, int64_t now)
{
	bool reads = false;

	for (size_t i = 0; i < query->plan->input_count; i++) {
		if (strcasecmp(query->plan->inputs[i].schema->name, stream) != 0)
			continue;
		work_queue(query, &(struct queued_call){ .call = { .kind = CALL_PUSH, .source = i, .time = now },
							 .chunk = rows });
		reads = true;
	}
	return reads;
}

bool feeding_take(struct daemon *daemon, const struct request *request, struct error *error)
{
	const struct standing *stream = feeding_find(daemon, request->name, error);
	int64_t now = clock_boot() + monitor_epoch(daemon->monitor), deadline = clock_boot() + FEED_SLICE;

	if (!stream || !request->size)
		return stream;

	struct chunk *rows = chunk_of_fed(request->rows, request->size, &stream->plan->heading,
					  &daemon->registry.context.input, error);

	if (!rows)
		return false;
	for (struct standing *query = daemon->registry.queries; query && rows->count; query = query->next)
		if (query->state == STANDING_RUNNING && query->executor && !query->leaving &&
		    queue_rows(query, request->name, rows, now) && !query->progress.lagging && clock_boot() < deadline)
			slices_run_query(daemon, query, deadline - clock_boot());
	chunk_release(rows);
	cycle_wake(daemon);
	return true;
}
