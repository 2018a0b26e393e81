/* Takes an executor through time: the ticks of its leaves and of its circuit, lulls, steps of the clock, and the end. */
#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/exec/time/clock_step.h"
#include "cql/exec/time/idle_skip.h"

enum { LEAST_IDLE_SKIP = 2 }; /* grains; a shorter one has no tick to spare */

static int64_t next_leaf_tick(const struct executor *executor)
{
	int64_t next = INT64_MAX;

	for_each_branch(executor, branch) {
		int64_t end = is_merged(branch) ? upper_next_tick(branch->upper) : INT64_MAX;

		if (end <= branch->op->last_tick)
			next = MIN(next, end);
	}
	return next;
}

static int64_t next_tick(const struct executor *executor)
{
	int64_t next = scheduler_next_tick(&executor->scheduler), leaves = next_leaf_tick(executor);
	int64_t until = executor->plan->circuit->traits.until;

	next = MIN(next, leaves);
	if (until && executor->scheduler.live && scheduler_root(&executor->scheduler)->node->mode == STREAM_MODE_LAST)
		next = MIN(next, roundup(until, executor->plan->circuit->grain));
	return next;
}

static bool run_tick(struct executor *executor, int64_t end, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;
	int64_t until = scheduler->circuit->traits.until;

	if (!long_gap_reach(&executor->gap, scheduler, end))
		return false;
	scheduler_begin_tick(scheduler, end);
	if (!executor_thin_leaves(executor, end, error))
		return false;
	for_each_branch(executor, branch)
		if (is_merged(branch) && !upper_advance(branch->upper, MIN(end, branch->op->last_tick), error))
			return false;
	if (!scheduler_tick(scheduler))
		return false;
	scheduler->done |=
		until && end >= until && scheduler->live && scheduler_root(scheduler)->node->mode == STREAM_MODE_LAST;
	return !scheduler->done || scheduler_answer(scheduler, false);
}

void executor_heed(struct executor *executor, const volatile int *stop)
{
	executor->stop = stop;
}

static bool goes_on(const struct executor *executor, struct error *error)
{
	return !executor->stop || !*executor->stop ||
	       error_set(error, ERROR_INCOMPLETE, "stopped before all the windows were answered");
}

/* The time before which no row comes and no leaf ticks, if none comes before `time`. */
static int64_t next_input(const struct executor *executor, int64_t time)
{
	int64_t leaves = next_leaf_tick(executor), waiting = scheduler_first_waiting(&executor->scheduler);

	return MIN(time, MIN(leaves, waiting));
}

static bool pass_idle_skip(struct executor *executor, int64_t time)
{
	bool alerts = executor->sink == &executor->alert_sink.sink, thins = executor->sink == &executor->throttle.sink;
	struct idle_skip idle_skip = { .until = next_input(executor, time) };

	if (thins)
		idle_skip.wanted = throttle_next_wanted(&executor->throttle);
	else if (alerts && alert_sink_is_settled(&executor->alert_sink))
		idle_skip.wanted = INT64_MAX;
	if (!idle_skip_pass(&executor->scheduler, &idle_skip))
		return false;
	if (idle_skip.answers && thins)
		throttle_skip(&executor->throttle, idle_skip.answers, idle_skip.last);
	else if (idle_skip.answers)
		alert_sink_skip(&executor->alert_sink, idle_skip.last);
	return true;
}

/* Where the scheduler can move to with no tick, over time that was not watched. */
static int64_t end_of_gap(const struct executor *executor, int64_t time)
{
	const struct scheduler *scheduler = &executor->scheduler;
	int64_t end = MIN(time, clock_step_unwatched(scheduler)), grain = scheduler->circuit->grain;

	if (end <= scheduler->now)
		return scheduler->now;
	end = MIN(end, scheduler_first_waiting(scheduler));
	for_each_branch(executor, branch)
		end = MIN(end, upper_horizon(branch->upper, 0));
	return MAX(scheduler->now, end - end % grain - grain);
}

static bool move(struct executor *executor, int64_t time)
{
	return long_gap_reach(&executor->gap, &executor->scheduler, time) && scheduler_move(&executor->scheduler, time);
}

static bool run_ticks(struct executor *executor, int64_t time, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;
	int64_t grain = scheduler->circuit->grain, from = scheduler->coverage.from;

	if (scheduler->now == SCHEDULER_UNBEGUN && time < from) /* a long pane starts before its first row */
		return true;
	if (scheduler->now == SCHEDULER_UNBEGUN)
		scheduler->now = from - from % grain;
	while (!scheduler->done) {
		if (time - scheduler->now > LEAST_IDLE_SKIP * grain && idle_skip_is_possible(scheduler) &&
		    !pass_idle_skip(executor, time))
			return false;
		if (!long_gap_pass(&executor->gap, scheduler, next_input(executor, time)))
			return false;
		scheduler->now = end_of_gap(executor, time);

		int64_t end = next_tick(executor), waiting = scheduler_first_waiting(scheduler);

		if (MIN(end, waiting) > time)
			break;
		if (!goes_on(executor, error) ||
		    !(waiting < end ? move(executor, waiting)
				    : run_tick(executor, MAX(end, scheduler->now + grain), error)))
			return false;
	}
	return long_gap_reach(&executor->gap, scheduler, time) && scheduler_move(scheduler, time - time % grain);
}

static bool advance(struct executor *executor, int64_t time, struct error *error)
{
	if (!executor->plan->circuit)
		return goes_on(executor, error) && upper_advance(executor->branches->upper, time, error);

	struct scheduler *scheduler = scheduler_of(executor, error);

	executor->until = time;
	for_each_branch(executor, branch)
		if (!is_merged(branch) && !upper_advance(branch->upper, time, error))
			return false;
	return (!scheduler->circuit->timed || !time || run_ticks(executor, time, error)) &&
	       stream_flush(scheduler_root(scheduler));
}

static bool advance_alert_sink(struct executor *executor, int64_t time, struct error *error)
{
	return !executor->plan->heading.events || alert_sink_advance(&executor->alert_sink, time, error);
}

bool executor_advance(struct executor *executor, int64_t time, struct error *error)
{
	executor_divide_memory(executor, PHASE_ANSWERING);
	return advance(executor, time ? own_time(executor, time) : 0, error) &&
	       advance_alert_sink(executor, time, error);
}

int64_t executor_horizon(const struct executor *executor, int64_t ticks)
{
	if (!executor->plan->circuit)
		return upper_horizon(executor->branches->upper, ticks);

	int64_t grain = executor->plan->circuit->grain;

	return end_of_gap(executor, INT64_MAX) - executor->scheduler.lead +
	       MAX(grain, MIN(grain, 86400 * SECOND) * ticks);
}

/* Where time does not matter, a leaf holds its groups until an answer is wanted. */
static bool empty_leaves(struct executor *executor, struct error *error)
{
	if (!executor_thin_leaves(executor, INT64_MAX, error))
		return false;
	for_each_branch(executor, branch)
		if (!upper_finish(branch->upper, 0, error) || !executor_open_branch(branch, error))
			return false;
	return true;
}

bool executor_preview(struct executor *executor, int64_t now, struct error *error)
{
	executor_divide_memory(executor, PHASE_ANSWERING);
	if (!executor->plan->circuit)
		return upper_preview(executor->branches->upper, now, error);

	struct scheduler *scheduler = scheduler_of(executor, error);

	if (scheduler_root(scheduler)->node->mode != STREAM_MODE_LAST || scheduler->done)
		return true;
	return (scheduler->circuit->timed || empty_leaves(executor, error)) && scheduler_answer(scheduler, true);
}

/* Where a circuit waits for the clock, rows go to the tick under way. */
bool executor_step(struct executor *executor, int64_t time, int64_t step, struct error *error)
{
	executor_divide_memory(executor, PHASE_ANSWERING);
	if (!executor->plan->circuit)
		return upper_step(executor->branches->upper, time, step, error);

	struct scheduler *scheduler = &executor->scheduler;
	int64_t behind = MAX(scheduler->reached - own_time(executor, time), 0); /* from earlier steps */
	int64_t lead = clock_step_lead(scheduler, step - behind);

	if (step < 0)
		scheduler->reached = MAX(scheduler->reached, own_time(executor, time) + 1);
	if (step + lead > 0)
		executor_gap(executor, (struct gap){ time, time + step + lead, QUALITY_SHORT, true });
	scheduler->lead += lead;
	if (step < 0) /* this time comes twice */
		executor_gap(executor, (struct gap){ time + step, time, .quality = QUALITY_SHORT });
	return true;
}

static bool finish_circuit(struct executor *executor, int64_t last, struct error *error)
{
	struct scheduler *scheduler = scheduler_of(executor, error);
	bool answered = scheduler->done && scheduler_root(scheduler)->node->mode == STREAM_MODE_LAST;

	if (!scheduler->circuit->timed)
		return empty_leaves(executor, error) && scheduler_answer(scheduler, false) &&
		       stream_flush(scheduler_root(scheduler));
	last = MAX(last, scheduler->now);
	for_each_branch(executor, branch)
		last = MAX(last, upper_last_time(branch->upper));

	int64_t end = scheduler_end(scheduler, last);

	if (!advance(executor, MAX(end, roundup(last + 1, scheduler->circuit->grain)), error))
		return false;
	answered |= scheduler->done && scheduler_root(scheduler)->node->mode == STREAM_MODE_LAST;
	return answered || scheduler_answer(scheduler, false);
}

bool executor_finish(struct executor *executor, int64_t last, struct error *error)
{
	executor_divide_memory(executor, PHASE_ANSWERING);
	return (executor->plan->circuit ? finish_circuit(executor, own_time(executor, last), error)
					: upper_finish(executor->branches->upper, last, error)) &&
	       advance_alert_sink(executor, cadence_next(&executor->plan->cadence, last), error) &&
	       throttle_finish(&executor->throttle, error);
}
