/* Rows that `pktql feed` sends to a declared stream. They belong to the tick in which they are taken.
 *
 * A feed sends its next part once the last has been taken, so a part that waits in the request queue slows it down. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/requests/feed_status.h"
#include "userspace/engine/packed_rows.h"
#include "userspace/kernel/clock.h"

/* A part waits while a reader is this far behind with paced calls, or has this share of the memory for input. */
#define FEED_LAG (500 * MILLISECOND)
enum { FEED_BACKLOG_SHARE = 16 };
/* Its client is told so this often, which also shows that the daemon is alive. */
#define WAIT_NOTICE_INTERVAL (60 * SECOND)

enum { POSITION_RANGE = 32 * SHARED_BLOCK_ROWS, POSITIONS_PER_HALF = 1 << 28 };

struct standing *feeding_find(const struct daemon *daemon, const char *name, struct error *error)
{
	struct standing *stream = registry_find(&daemon->registry, name);

	if (stream && stream->plan && stream->plan->definition == DEFINES_STREAM)
		return stream;
	error_set(error, ERROR_USAGE, "no stream is called '%s'; declare it with pktql add 'CREATE STREAM %s (...)'",
		  name, name);
	return NULL;
}

/* One that keeps up finishes each part before the next is taken. One that lags may have several queued. */
static bool is_busy_with_feeds(const struct standing *query)
{
	const struct query_progress *progress = &query->progress;

	return (!progress->lagging && progress->made < progress->last_fed) ||
	       (progress->made < progress->last_paced && work_lag(query) > FEED_LAG);
}

/* A part does not wait for the work on parts that came after it. Other feeds could otherwise keep its readers busy in
 * turn, so that they are never all ready at once. */
static bool holds_up(const struct daemon *daemon, const struct standing *query, const struct queued_request *part)
{
	return query->queue.first &&
	       ((query->progress.newest_part <= part->came && is_busy_with_feeds(query)) ||
		query->queue.memory > pool_input_limit(&daemon->registry.pool) / FEED_BACKLOG_SHARE);
}

/* One that the part must wait for, or NULL. */
static const struct standing *find_slow_reader(const struct daemon *daemon, const struct queued_request *part)
{
	const struct standing *query = daemon->registry.queries;

	while (query && !(holds_up(daemon, query, part) && standing_uses(query, part->request->name)))
		query = query->next;
	return query;
}

/* A query that has given way during this feed would stall it again at each part, so it is paced no more. */
static void queue_rows(struct standing *query, const struct queued_request *part, struct chunk *rows, int64_t now)
{
	const struct request *request = part->request;

	for (size_t i = 0; i < query->plan->input_count; i++) {
		if (strcasecmp(query->plan->inputs[i].schema->name, request->name) != 0)
			continue;
		if (query->progress.gave_way <= feed_began(request))
			work_pace(query);
		work_queue(query, &(struct queued_call){ .call = { .kind = CALL_PUSH, .source = i, .time = now },
							 .chunk = rows });
		query->progress.last_fed = query->queue.added;
		query->progress.newest_part = MAX(query->progress.newest_part, part->came);
	}
}

/* A stream takes positions a range at a time, so that no block of shared rows has those of two streams. No half has
 * POSITIONS_PER_HALF rows, so a new daemon begins above all that the store knows. */
static int64_t take_positions(struct standing_context *context, struct standing *stream, size_t count)
{
	if (stream->next_position + (int64_t)count > stream->end_position) {
		if (!context->unused_position)
			context->unused_position = (int64_t)context->sequence * POSITIONS_PER_HALF;
		if (stream->end_position != context->unused_position)
			stream->next_position = context->unused_position;
		context->unused_position += (int64_t)roundup(count, (size_t)POSITION_RANGE);
		stream->end_position = context->unused_position;
	}
	stream->next_position += (int64_t)count;
	return stream->next_position - (int64_t)count;
}

/* A feed may outlive the declaration that it has read, and the daemon that it has read it from. */
static bool check_columns(const struct request *request, const struct schema *schema, struct error *error)
{
	const char *signature = strchr(request->text, ' ');

	if (!signature)
		return error_set(error, ERROR_RUNTIME,
				 "this feed is from another version of pktql than the daemon; start it again");
	return strtoull(signature, NULL, 16) == packed_rows_signature(schema) ||
	       error_set(error, ERROR_RUNTIME,
			 "'%s' has been declared with other columns since this feed began; start it again",
			 request->name);
}

static bool take_rows(struct daemon *daemon, const struct queued_request *part, struct error *error)
{
	const struct request *request = part->request;
	struct standing *stream = feeding_find(daemon, request->name, error);
	int64_t now = clock_boot() + monitor_epoch(daemon->monitor);

	if (!stream || !request->size)
		return stream;
	if (!check_columns(request, stream->plan->inputs->schema, error))
		return false;

	struct standing_context *context = &daemon->registry.context;
	struct chunk *rows = chunk_of_fed((struct slice){ .at = request->rows, .end = request->rows + request->size },
					  stream->plan->inputs->schema, &context->spare_rows, &context->input, error);

	if (!rows)
		return false;
	rows->position = take_positions(context, stream, rows->count);
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->state == STANDING_RUNNING && query->executor && !query->leaving)
			queue_rows(query, part, rows, now);
	chunk_release(rows);
	cycle_wake(daemon);
	return true;
}

void feeding_tell_of_wait(const struct daemon *daemon, struct queued_request *part)
{
	const struct standing *reader = find_slow_reader(daemon, part);
	char message[QUERY_NAME_LIMIT + 64];

	if (!reader || clock_boot() - part->told < WAIT_NOTICE_INTERVAL)
		return;
	part->told = clock_boot();
	snprintf(message, sizeof message, "waiting for %s, which is behind", standing_title(reader));
	client_send_notice(part->client, message);
}

/* Between the start of a second and the switch that follows it, rows would be ahead of their readers' time. Each reader
 * would keep a copy until then, and its windows would not share them. No part waits so for more than one switch. */
static bool waits_for_switch(const struct monitor *monitor, struct queued_request *part)
{
	int64_t epoch = monitor_epoch(monitor), switched = monitor->control->ended[!monitor_live_half(monitor)] + epoch;

	if ((clock_boot() + epoch) / SECOND == switched / SECOND)
		return false;
	part->awaits_after = part->awaits_after ?: switched;
	return part->awaits_after == switched;
}

/* Gives its rows to every query that reads its stream, unless one is behind. It answers any part but the last. */
static void try_part(struct daemon *daemon, struct queued_request *part)
{
	struct error error;

	part->done = daemon->cycle.last || !(find_slow_reader(daemon, part) || waits_for_switch(daemon->monitor, part));
	if (!part->done)
		return;

	bool good = take_rows(daemon, part, &error);

	if (good && part->request->last) {
		part->taken = clock_boot();
		return;
	}
	client_finish(part->client, good ? NULL : &error);
	part->client = NULL;
}

/* Else parts are taken only at a switch, so that answers and the log are committed as fast as they come. */
static bool has_room_before_commit(const struct standing_context *context)
{
	size_t most = context->answers.limit / 8;

	return context->answers.used < most && input_log_memory(&context->log) < most;
}

/* The switch will commit a last part, and make room for one that has had none. */
void feeding_before_switch(struct daemon *daemon, struct queued_request *part)
{
	part->done = false;
	if (part->request->last || daemon->cycle.last || !has_room_before_commit(&daemon->registry.context))
		try_part(daemon, part);
}

/* A last part is answered at the end of a cycle, which must be the one that commits it. */
void feeding_serve(struct daemon *daemon)
{
	const struct cycle *cycle = &daemon->cycle;
	bool idle = cycle->phase == PHASE_IDLE;

	if (!daemon->ready || cycle->stopping || !(idle || cycle->phase == PHASE_COMMITTING))
		return;
	for (struct queued_request *part = daemon->request_queue; part; part = part->next) {
		if (part->kind != REQUEST_FEED || part->done || (part->request->last && !idle))
			continue;
		if (has_room_before_commit(&daemon->registry.context))
			try_part(daemon, part);
		if (part->taken || !has_room_before_commit(&daemon->registry.context))
			cycle_urge(daemon);
	}
}
