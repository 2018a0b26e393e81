/* Takes an executor through time: its ticks, idle time, steps of the clock, and the end. Each function here that takes
 * the scheduler is a task: it does one thing, and adds the task that goes on from there. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/operators/source.h"
#include "cql/exec/operators/stream.h"
#include "cql/exec/time/clock_step.h"
#include "cql/exec/time/idle_skip.h"

enum { LEAST_IDLE = 2 }; /* grains; a shorter time has no tick to spare */

static bool answers_once(const struct scheduler *scheduler)
{
	return circuit_root(scheduler->circuit)->mode == STREAM_MODE_LAST;
}

static bool tick_on_demand(struct op *op)
{
	bool asked = op->node->on_demand || (op->type->holds_back && !op->node->window.pane);

	return !op->type->tick || !asked || scheduler_call(op, op->type->tick);
}

static bool finish_operator(struct op *op)
{
	return !op->type->finish || scheduler_call(op, op->type->finish);
}

static bool answer_once(struct scheduler *scheduler)
{
	return scheduler_visit(scheduler, tick_on_demand);
}

static int64_t next_tick(const struct scheduler *scheduler)
{
	int64_t first = INT64_MAX, until = scheduler->circuit->traits.until;

	for_each_op(scheduler, op) {
		int64_t next = op_next_tick(op);

		first = MIN(first, next);
	}
	return until && scheduler->live && answers_once(scheduler)
		       ? MIN(first, roundup(until, scheduler->circuit->time_step))
		       : first;
}

/* The time before which no row comes. */
static int64_t next_input(const struct scheduler *scheduler)
{
	int64_t waiting = sources_first_waiting(scheduler);

	return MIN(scheduler->until, waiting);
}

/* Where it can move to with no tick, over time that was not watched. */
static int64_t end_of_unwatched(const struct scheduler *scheduler)
{
	int64_t end = clock_step_unwatched(scheduler), time_step = scheduler->circuit->time_step;

	if (end <= scheduler->now)
		return scheduler->now;
	end = MIN(end, next_input(scheduler));
	return MAX(scheduler->now, end - end % time_step - time_step);
}

/* To a multiple of the time step, up to which no tick has work. */
static bool move_to(struct scheduler *scheduler, int64_t time)
{
	scheduler->clock = scheduler->now = MAX(scheduler->now, time);
	return sources_release(scheduler);
}

static bool run_ticks(struct scheduler *scheduler);

static void tell_of_skipped_answers(struct executor *executor)
{
	struct scheduler *scheduler = &executor->scheduler;

	if (scheduler->skipped_answers && scheduler->sink == &executor->throttle.sink)
		throttle_skip(&executor->throttle, scheduler->skipped_answers, scheduler->last_skipped);
	else if (scheduler->skipped_answers)
		alert_sink_skip(&executor->alert_sink, scheduler->last_skipped);
	scheduler->skipped_answers = 0;
}

/* Lets in the next rows that wait, or runs the next tick, or else moves to where the input has reached. */
static bool run_next(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);
	int64_t time_step = scheduler->circuit->time_step, time = scheduler->until,
		until = scheduler->circuit->traits.until;

	tell_of_skipped_answers(executor);
	if (scheduler->circuit->bounds_gaps && !long_gap_pass(&executor->gap, scheduler, next_input(scheduler)))
		return false;
	scheduler->now = end_of_unwatched(scheduler);

	int64_t end = next_tick(scheduler), waiting = sources_first_waiting(scheduler);

	if (MIN(end, waiting) > time)
		return long_gap_reach(&executor->gap, scheduler, time) && move_to(scheduler, time - time % time_step);
	scheduler_add_task(scheduler, run_ticks);
	if (waiting < end)
		return long_gap_reach(&executor->gap, scheduler, waiting) && move_to(scheduler, waiting);
	end = MAX(end, scheduler->now + time_step);
	if (until && end >= until && scheduler->live && answers_once(scheduler)) {
		executor->answered = true;
		scheduler_add_task(scheduler, answer_once);
	}
	return long_gap_reach(&executor->gap, scheduler, end) && scheduler_tick(scheduler, end);
}

static bool run_ticks(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);
	int64_t time_step = scheduler->circuit->time_step, from = scheduler->coverages->from;

	if (scheduler->now == SCHEDULER_UNBEGUN && scheduler->until >= from)
		scheduler->now = from - from % time_step;
	scheduler->done |= executor->answered;
	if (scheduler->done || scheduler->now == SCHEDULER_UNBEGUN)
		return true;
	scheduler_add_task(scheduler, run_next);
	if (scheduler->live || scheduler->plan->reads_history ||
	    scheduler->until - scheduler->now <= LEAST_IDLE * time_step)
		return true;
	scheduler->wanted =
		scheduler->sink == &executor->throttle.sink ? throttle_next_wanted(&executor->throttle)
		: scheduler->sink == &executor->alert_sink.sink && alert_sink_is_settled(&executor->alert_sink)
			? INT64_MAX
			: 0;
	return idle_skip(scheduler, next_input(scheduler));
}

static bool flush(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);

	if (executor->unlisted && !scheduler->done && !answers_once(scheduler))
		notices_say(scheduler->notices,
			    "%" PRId64 " packets came too fast to be listed; filter more, or aggregate them",
			    executor->unlisted);
	executor->unlisted = 0;
	return root_flush(scheduler_root(scheduler));
}

static bool advance_alert(struct executor *executor, int64_t time)
{
	return !executor->plan->heading.events ||
	       alert_sink_advance(&executor->alert_sink, time, executor->scheduler.evaluation.error);
}

static bool end_advance(struct scheduler *scheduler)
{
	return flush(scheduler) && advance_alert(executor_of(scheduler), scheduler->until - scheduler->lead);
}

bool executor_advance_task(struct scheduler *scheduler)
{
	for (size_t i = 0; !scheduler->circuit->timed && i < scheduler->coverage_count; i++)
		coverage_forget(&scheduler->coverages[i], scheduler->until);
	return scheduler_add_task(scheduler, end_advance) && (!scheduler->circuit->timed || run_ticks(scheduler));
}

bool executor_advance(struct executor *executor, int64_t time, struct error *error)
{
	if (time)
		executor->scheduler.until = executor_own_time(executor, time);
	return executor_begin(executor, time ? executor_advance_task : flush, error);
}

static bool end_preview(struct scheduler *scheduler)
{
	scheduler->provisional = false;
	return true;
}

static bool preview(struct scheduler *scheduler)
{
	scheduler->provisional = true;
	return scheduler_add_task(scheduler, end_preview) && answer_once(scheduler);
}

bool executor_preview(struct executor *executor, int64_t now, struct error *error)
{
	if (!executor->scheduler.circuit->timed)
		executor->scheduler.until = now;
	return !answers_once(&executor->scheduler) || executor->scheduler.done ||
	       executor_begin(executor, preview, error);
}

/* A query with no window of any kind has only its start and its gaps to move with the clock. */
static bool shift_time(struct scheduler *scheduler, int64_t step)
{
	const struct circuit *circuit = scheduler->circuit;

	if (circuit->timed && (!scheduler->plan->total || circuit->needs_time || circuit->traits.since ||
			       sources_first_waiting(scheduler) != INT64_MAX))
		return false;
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_shift(&scheduler->coverages[i], step);
	scheduler->until += step;
	if (circuit->timed)
		scheduler->clock = scheduler->now = scheduler->until - scheduler->until % circuit->time_step;
	return true;
}

/* Where the query waits for the clock, rows go to the tick under way. */
bool executor_step(struct executor *executor, int64_t time, int64_t step, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;
	int64_t own = executor_own_time(executor, time);

	(void)error;
	scheduler->until = own;
	if (shift_time(scheduler, step))
		return true;

	int64_t behind = MAX(scheduler->reached - own, 0); /* from earlier steps */
	int64_t lead = clock_step_lead(scheduler, step - behind);

	if (step < 0)
		scheduler->reached = MAX(scheduler->reached, own + 1);
	if (step + lead > 0)
		executor_gap(executor, (struct gap){ .from = time,
						     .to = time + step + lead,
						     .quality = QUALITY_SHORT,
						     .unwatched = true });
	scheduler->lead += lead;
	if (step < 0) /* this time comes twice */
		executor_gap(executor, (struct gap){ .from = time + step, .to = time, .quality = QUALITY_SHORT });
	return true;
}

static bool finish_sinks(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);

	return flush(scheduler) && advance_alert(executor, schedule_next(&executor->plan->schedule, executor->last)) &&
	       throttle_finish(&executor->throttle, scheduler->evaluation.error);
}

static bool finish_operators(struct scheduler *scheduler)
{
	if (!answers_once(scheduler))
		return scheduler_visit(scheduler, finish_operator);
	return executor_of(scheduler)->answered || answer_once(scheduler);
}

static bool finish(struct scheduler *scheduler)
{
	const struct circuit *circuit = scheduler->circuit;
	int64_t last = MAX(executor_own_time(executor_of(scheduler), executor_of(scheduler)->last), scheduler->now),
		ticks[MOST_NODES];

	scheduler_add_task(scheduler, finish_sinks);
	scheduler_add_task(scheduler, finish_operators);
	if (!circuit->timed)
		return true;
	for_each_op(scheduler, op)
		if (!op->node->input_count && pane_count(&op->panes))
			last = MAX(last, pane_at(&op->panes, pane_count(&op->panes) - 1)->start);
	circuit_find_ticks(circuit, last, ticks);
	for_each_op(scheduler, op)
		op->last_tick = ticks[op->node->place];
	scheduler->until = MAX(scheduler_root(scheduler)->last_tick, roundup(last + 1, circuit->time_step));
	return run_ticks(scheduler);
}

bool executor_finish(struct executor *executor, int64_t last, struct error *error)
{
	executor->last = last;
	return executor_begin(executor, finish, error);
}
