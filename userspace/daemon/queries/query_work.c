#include "userspace/daemon/queries/query_work.h"

#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "cql/exec/executor_alert.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/daemon/queries/saved_state.h"
#include "userspace/daemon/tables/table_swap.h"
#include "userspace/kernel/clock.h"

enum { RESUME_ROWS = 4096 }; /* between two looks at the clock */

/* A replay repeats work that was once done in time, but all queries replay at once. */
#define REPLAY_LIMIT (120 * SECOND)
/* A query that gives way must still be told of unwatched time this long, or it would answer every window in it. */
#define LONG_GAP (60 * SECOND)

void work_queue(struct standing *query, struct queued_call *call)
{
	struct standing_context *context = query->context;

	if (!query->executor || query->progress.input_ended || context->fatal.kind)
		return;
	call->log_string = context->log.string;
	call->queued_at = context->work_clock;
	call->paced = clock_boot() < query->progress.paced_until;
	if (input_queue_add(&query->queue, call, &context->fatal) && query->stored.id)
		input_log_call(&context->log, &query->section, call);
	if (call->paced)
		query->progress.last_paced = query->queue.added;
	query->progress.input_ended = call->call.kind == CALL_FINISH;
}

void work_pace(struct standing *query)
{
	query->progress.paced_until = clock_boot() + FED_TICKS_WITHIN;
}

void work_queue_call(struct standing *query, struct executor_call call)
{
	work_queue(query, &(struct queued_call){ .call = call });
}

bool work_is_between_calls(const struct standing *query)
{
	return query->executor && !query->queue.open && !query->progress.resumes_at &&
	       !executor_is_busy(query->executor);
}

bool work_is_pending(const struct standing *query)
{
	return query->executor && (query->queue.first || query->progress.adopts_firing ||
				   query->progress.swaps_tables || query->abandoned || !work_is_between_calls(query));
}

/* What an alert's ticks showed is collected here, as its executor may be busy when its health is judged. */
static void note_ticks(struct standing *alert)
{
	struct tick_report ticks = executor_take_report(alert->executor);

	if (!ticks.answered || standing_replays(alert))
		return;
	ticks.unsound_for += ticks.some_sound ? 0 : alert->ticks.unsound_for;
	ticks.some_sound |= alert->ticks.some_sound;
	alert->ticks = ticks;
}

/* Answers that are half in the batch cannot be taken back, so that failure ends the daemon before it commits. */
static void release_answers(struct standing *query)
{
	struct error error;

	if (!answers_release(query, &error))
		query->context->fatal = error;
}

/* The calls behind a replay have waited through no fault of the query's. */
static void restart_lag(struct standing *query)
{
	for (struct queued_call *call = query->queue.first; call; call = call->next)
		call->queued_at = query->context->work_clock;
}

static bool complete_call(struct standing *query, struct error *error)
{
	struct query_progress *progress = &query->progress;
	const struct executor_call call = query->queue.first->call;
	bool replayed = standing_replays(query);

	if (query->is_alert && call.kind == CALL_ADVANCE)
		note_ticks(query);
	if (call.kind == CALL_HALF) {
		progress->half_began = call.time;
		progress->half_ended = call.until;
	}
	if (call.kind == CALL_ADVANCE && call.time && !replayed)
		progress->reached = call.time;
	if (call.kind == CALL_TAKE || call.kind == CALL_LOSE || call.kind == CALL_PUSH)
		progress->answer_open = query->plan->heading.streamed;
	if (call.kind == CALL_ADVANCE)
		progress->answer_open = false;
	if (query->queue.first->paced)
		progress->paced_ended = query->context->work_clock;
	progress->started |= call.kind == CALL_START;
	progress->made = query->queue.first->number;
	progress->answered = MAX(progress->answered, progress->made);
	input_queue_pop(&query->queue);
	release_answers(query);
	if (replayed && !standing_replays(query))
		restart_lag(query);
	if (call.kind == CALL_FINISH || (call.kind == CALL_ADVANCE && executor_is_done(query->executor))) {
		if (!answers_store_latest(query, error))
			query->context->fatal = *error;
		query->leaving = true;
		standing_end(query);
		return true;
	}
	/* A query that is always a little behind is never idle when a batch is sealed. */
	if (query->saved.wanted && progress->lagging && saved_state_is_possible(query) &&
	    !saved_state_write(query, error))
		query->context->fatal = *error;
	return true;
}

/* Packets of the last half that was dropped may lie a moment after its end. The old state and the log do not lead to
 * the new state, so that is saved in the batch that has its answers. */
static void complete_giving_way(struct standing *query)
{
	struct error error;
	int64_t from = query->progress.resumes_at;

	if (query->queue.open)
		input_queue_pop(&query->queue);
	executor_gap(query->executor,
		     (struct gap){ .from = from, .to = from + SWITCH_SOONEST, .quality = QUALITY_PARTIAL });
	if (query->is_alert)
		note_ticks(query);
	release_answers(query);
	query->progress.reached = from;
	query->progress.resumes_at = 0;
	query->progress.answer_open = false;
	query->progress.made = query->progress.answered = query->progress.dropped_to;
	if (!(saved_state_is_possible(query) ? saved_state_write(query, &error) : saved_state_discard(query, &error)))
		query->context->fatal = error;
}

static bool take_step(struct standing *query, struct error *error)
{
	struct query_progress *progress = &query->progress;
	struct executor_call step;

	if (executor_is_busy(query->executor))
		return executor_resume(query->executor, RESUME_ROWS, error);
	if (progress->resumes_at) {
		complete_giving_way(query);
		return true;
	}
	if (query->queue.first && input_queue_is_given(&query->queue))
		return complete_call(query, error);
	if (progress->swaps_tables && !query->queue.open && progress->made >= progress->swap_after) {
		swap_tables(query);
		return true;
	}
	/* The firing list is what users have been told, so the alert's groups follow it. */
	if (progress->adopts_firing && !query->queue.open && !standing_replays(query)) {
		progress->adopts_firing = false;
		return alert_sink_adopt_firing(executor_alert_sink(query->executor), &query->firing, error);
	}
	progress->step_work = 0;
	return input_queue_step(&query->queue, query->plan, &step, error) && call_make(query->executor, &step, error);
}

void work_slice(struct standing *query, size_t memory, int64_t deadline)
{
	struct error error;
	bool good = true;

	if (query->abandoned) {
		standing_end(query);
		return;
	}
	executor_set_memory(query->executor, memory);
	for (bool in_time = true; good && in_time && work_is_pending(query); in_time = clock_boot() < deadline)
		good = take_step(query, &error);
	if (!good && error.starved && standing_replays(query)) {
		query->context->fatal = error; /* which leaves its state to the next daemon */
	} else if (!good) {
		release_answers(query);
		standing_fail(query, &error);
	}
	query->memory = query->executor ? executor_memory(query->executor) : 0;
}

int64_t work_lag(const struct standing *query)
{
	return query->queue.first ? query->context->work_clock - query->queue.first->queued_at : 0;
}

bool work_is_behind(const struct standing *query)
{
	return work_lag(query) >= SECOND;
}

bool work_is_overdue(const struct standing *query)
{
	const struct query_progress *progress = &query->progress;

	if (standing_replays(query))
		return work_lag(query) > REPLAY_LIMIT;
	if (query->queue.first && query->queue.first->paced)
		return progress->step_work > STALL_LIMIT;
	return MIN(work_lag(query), query->context->work_clock - progress->paced_ended) > LAG_LIMIT;
}

/* These calls change what time means to the executor, so they cannot be dropped. */
static bool must_be_made(const struct executor_call *call)
{
	return call->kind == CALL_START || call->kind == CALL_STEP || call->kind == CALL_FINISH ||
	       (call->kind == CALL_GAP && call->gap.unwatched && call->until - call->time >= LONG_GAP);
}

/* The last call that can be dropped, so that only whole halves are; or NULL. */
static const struct queued_call *last_to_drop(const struct standing *query)
{
	const struct queued_call *last = NULL;

	for (const struct queued_call *call = query->queue.first; call; call = call->next) {
		if (must_be_made(&call->call))
			return last;
		if (call->call.kind == CALL_ADVANCE && call->call.time)
			last = call;
	}
	return query->queue.last;
}

/* A replay that gave way would answer again what is stored, so then the query starts anew, as after any failure.
 * Until it has finished giving way, the store keeps its old state and the dropped calls, so a kill loses nothing. */
void work_give_way(struct standing *query, const char *cause)
{
	struct query_progress *progress = &query->progress;
	const struct queued_call *last = last_to_drop(query);
	struct half half = standing_old_half(query->context);
	struct error why;

	assert(query->queue.first);
	if (!last || !progress->reads_half || standing_replays(query)) {
		error_set(&why, ERROR_RUNTIME, "it cannot keep up: %s", cause);
		release_answers(query);
		standing_fail(query, &why);
		return;
	}
	progress->skips_half = last == query->queue.last;
	if (progress->skips_half && query->context->reader.next) {
		/* The log will lack the rest of this half's rows, and a replay must know that. */
		work_queue_call(query, call_gap((struct gap){ .from = half.began,
							      .to = half.ended + SWITCH_SOONEST,
							      .quality = QUALITY_PARTIAL }));
		last = query->queue.last;
	}
	progress->resumes_at = progress->skips_half ? half.ended : last->call.time;
	progress->half_ended = progress->resumes_at;
	progress->dropped_to = last->number;
	progress->gave_way = clock_real();
	progress->backlog_work = progress->step_work = progress->paced_until = 0;
	executor_give_way(query->executor, progress->resumes_at);
	input_queue_drop(&query->queue, progress->dropped_to);
	restart_lag(query);
	error_set(&why, ERROR_RUNTIME,
		  "it cannot keep up, as %s; it has dropped its backlog, and answers that lack it are partial", cause);
	standing_report(query, LOG_WARNING, "query-gave-way", why.message);
}
