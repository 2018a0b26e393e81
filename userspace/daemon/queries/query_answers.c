#include "userspace/daemon/queries/query_answers.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/byte_size.h"
#include "userspace/daemon/journal.h"

static struct standing *query_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct standing, sink);
}

/* During a replay an answer matters only if it may be the latest for some time. An alert's latest is saved. */
static bool is_ignored(const struct standing *query)
{
	return standing_replays(query) && (query->is_alert || standing_answers_soon(query));
}

/* A tick's own few bytes may pass the limit, so that even an answer that does not fit can say so. */
static bool record_past_limit(struct standing *query, const struct tick *begin, struct error *error)
{
	struct budget *budget = &query->context->answers;
	struct sink *recorder = &query->recorder.sink;
	size_t limit = budget->limit;

	budget->limit = SIZE_MAX;

	bool good = begin ? recorder->begin(recorder, begin, error) : recorder->end(recorder, error);

	budget->limit = limit;
	return good;
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct standing *query = query_of(sink);
	struct tick dated = *tick;

	if (!query->plan->heading.windowed)
		dated.start = dated.end = MAX(query->progress.half_ended, tick->end);
	if (query->plan->heading.streamed) /* the rows came at any time in the half */
		dated.start = MIN(query->progress.half_began, dated.end);
	query->overflowed = false;
	return is_ignored(query) || record_past_limit(query, &dated, error);
}

/* An alert keeps its events within the room that there is, and none may be dropped behind its back. */
static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct standing *query = query_of(sink);
	struct recorder *recorder = &query->recorder;
	char size[SIZE_TEXT_SIZE];

	if (is_ignored(query) || query->overflowed || recorder->sink.row(&recorder->sink, values, grade, error))
		return true;
	if (error->starved || query->plan->heading.events)
		return false;

	struct tick tick = recorder->tick;

	notices_say(&query->notices,
		    "an answer does not fit in the %s for answers, and is given as partial with no rows; add a LIMIT, "
		    "or raise max_memory",
		    size_format(query->context->answers.limit, size));
	recorder_free(recorder);
	query->overflowed = true;
	tick.quality = QUALITY_PARTIAL;
	return record_past_limit(query, &tick, error);
}

/* Ends the requests that wait for one answer, after sending them `notice` if that is not NULL. */
static void finish_waiting(struct standing *query, const char *notice)
{
	for (struct listener **link = &query->listeners, *listener; (listener = *link);) {
		if (!listener->once) {
			link = &listener->next;
			continue;
		}
		if (notice)
			client_send_notice(listener->client, notice);
		client_finish(listener->client, NULL);
		*link = listener->next;
		free(listener);
	}
}

void answers_end_waits(struct standing *query)
{
	finish_waiting(query, "the query is behind, and has given no answer since it or the daemon started; "
			      "'pktql history' has any earlier ones");
}

static void publish(struct standing *query, struct block *block)
{
	block_release(query->latest);
	query->latest = block;
	query->latest_stored = query->latest_saved = false;
	for (const struct listener *listener = query->listeners; listener; listener = listener->next)
		client_send_block(listener->client, block);
	finish_waiting(query, NULL);
}

static bool hold_latest(struct standing *query, struct error *error)
{
	if (!query->stored.id || !query->latest || query->latest_stored)
		return true;
	query->latest_stored = true;
	if (!query->held)
		query->held = batch_new(query->context->answers.limit / 4, error);
	return query->held && batch_add_answers(query->held, query->stored.id, 0, query->latest, error);
}

/* An alert's ticks stay in the recorder until they are released. */
static bool end_tick(struct sink *sink, struct error *error)
{
	struct standing *query = query_of(sink);
	struct block *block;

	if (is_ignored(query))
		return true;
	if (!record_past_limit(query, NULL, error))
		return false;
	if (query->is_alert)
		return true;
	if (!recorder_take(&query->recorder, &block, error))
		return false;
	if (standing_replays(query)) {
		block_release(query->replayed);
		query->replayed = block;
		return true;
	}
	publish(query, block);
	return (query->plan->total && block->last_end % TOTAL_STORED_EVERY) || hold_latest(query, error);
}

struct sink answers_sink(void)
{
	return (struct sink){ .begin = begin_tick, .row = add_row, .end = end_tick };
}

bool answers_store_events(struct standing_context *context, int64_t alert, const struct heading *heading,
			  struct firing *firing, uint64_t sequence, struct block *events, struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(context->batch, alert);

	return batch_add_events(context->batch, alert, sequence, events, error) &&
	       firing_apply(firing, heading, events->bytes, events->size, error) &&
	       firing_save(firing, &own.checkpoint, error);
}

struct event_numberer {
	struct sink sink;
	struct standing *alert;
	struct recorder recorder;
	struct value *event;
};

static bool begin_numbered(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct sink *recorder = &CONTAINER_OF(sink, struct event_numberer, sink)->recorder.sink;

	return recorder->begin(recorder, tick, error);
}

static bool number_event(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct event_numberer *numberer = CONTAINER_OF(sink, struct event_numberer, sink);
	const struct heading *heading = &numberer->alert->plan->heading;

	memcpy(numberer->event, values, heading->count * sizeof *values);
	numberer->event[EVENT_ID] = value_integer(TYPE_INT, ++numberer->alert->context->last_event);
	journal_alert(heading, numberer->event, grade);
	return numberer->recorder.sink.row(&numberer->recorder.sink, numberer->event, grade, error);
}

/* Events are charged to the answers only once they are whole, so that none is lost half-way for lack of room. */
static bool store_numbered(struct sink *sink, struct error *error)
{
	struct event_numberer *numberer = CONTAINER_OF(sink, struct event_numberer, sink);
	struct standing *alert = numberer->alert;
	struct standing_context *context = alert->context;
	struct block *events;

	if (!numberer->recorder.sink.end(&numberer->recorder.sink, error) ||
	    !recorder_take(&numberer->recorder, &events, error))
		return false;
	budget_return(events->budget, events->size);
	events->budget = &context->answers;
	events->budget->used += events->size;
	publish(alert, events);
	alert->latest_stored = true;
	return answers_store_events(context, alert->stored.id, &alert->plan->heading, &alert->firing, context->sequence,
				    events, error);
}

static bool release_events(struct standing *alert, struct error *error)
{
	const struct heading *heading = &alert->plan->heading;
	struct event_numberer numberer = {
		.sink = { .begin = begin_numbered, .row = number_event, .end = store_numbered },
		.alert = alert,
		.event = calloc(heading->count, sizeof *numberer.event),
	};

	recorder_start(&numberer.recorder, heading->count, &alert->context->own_events);

	bool good = numberer.event ? block_play(alert->recorder.bytes.bytes, alert->recorder.pending.size, heading,
						&numberer.sink, error)
				   : error_no_memory(error);

	recorder_free(&numberer.recorder);
	recorder_free(&alert->recorder);
	free(numberer.event);
	return good;
}

bool answers_release(struct standing *query, struct error *error)
{
	struct standing_context *context = query->context;

	if (query->replayed && !standing_replays(query)) {
		block_release(query->latest);
		query->latest = query->replayed;
		query->replayed = NULL;
		query->latest_saved = false;
		query->latest_stored = !query->plan->total || !(query->latest->last_end % TOTAL_STORED_EVERY);
	}
	if (query->is_alert && query->recorder.pending.size)
		return release_events(query, error);
	return !query->held || batch_move_answers(context->batch, query->held, context->sequence, error);
}

/* While a call is under way, whatever it has held must go on waiting. */
bool answers_store_latest(struct standing *query, struct error *error)
{
	return query->queue.open || (hold_latest(query, error) && answers_release(query, error));
}

void answers_free(struct standing *query)
{
	recorder_free(&query->recorder);
	batch_free(query->held);
	block_release(query->latest);
	block_release(query->replayed);
	query->held = NULL;
	query->latest = query->replayed = NULL;
}
