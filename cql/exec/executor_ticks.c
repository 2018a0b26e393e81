/* Takes a pipeline through time: the ticks of its leaves and of its circuit, lulls, steps of the clock, and the end. */
#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/exec/time/clock_step.h"
#include "cql/exec/time/idle_skip.h"

enum { LEAST_LULL = 2 }; /* grains; a shorter one has no tick to spare */

static int64_t next_leaf_tick(const struct pipeline *pipeline)
{
	int64_t next = INT64_MAX;

	for_each_branch(pipeline, branch) {
		int64_t end = is_merged(branch) ? upper_next_tick(branch->upper) : INT64_MAX;

		if (end <= branch->op->last_tick)
			next = MIN(next, end);
	}
	return next;
}

static int64_t next_tick(const struct pipeline *pipeline)
{
	int64_t next = machine_next_tick(&pipeline->machine), leaves = next_leaf_tick(pipeline);
	int64_t until = pipeline->plan->circuit->traits.until;

	next = MIN(next, leaves);
	if (until && pipeline->machine.live && machine_root(&pipeline->machine)->node->mode == STREAM_MODE_LAST)
		next = MIN(next, roundup(until, pipeline->plan->circuit->grain));
	return next;
}

static bool run_tick(struct pipeline *pipeline, int64_t end, struct error *error)
{
	struct machine *machine = &pipeline->machine;
	int64_t until = machine->circuit->traits.until;

	if (!long_gap_reach(&pipeline->gap, machine, end))
		return false;
	machine_begin_tick(machine, end);
	if (!pipeline_thin_leaves(pipeline, end, error))
		return false;
	for_each_branch(pipeline, branch)
		if (is_merged(branch) && !upper_advance(branch->upper, MIN(end, branch->op->last_tick), error))
			return false;
	if (!machine_tick(machine))
		return false;
	machine->done |=
		until && end >= until && machine->live && machine_root(machine)->node->mode == STREAM_MODE_LAST;
	return !machine->done || machine_answer(machine, false);
}

void pipeline_heed(struct pipeline *pipeline, const volatile int *stop)
{
	pipeline->stop = stop;
}

static bool goes_on(const struct pipeline *pipeline, struct error *error)
{
	return !pipeline->stop || !*pipeline->stop ||
	       error_set(error, ERROR_INCOMPLETE, "stopped before all the windows were answered");
}

/* The time before which no row comes and no leaf ticks, if none comes before `time`. */
static int64_t next_input(const struct pipeline *pipeline, int64_t time)
{
	int64_t leaves = next_leaf_tick(pipeline), waiting = machine_first_waiting(&pipeline->machine);

	return MIN(time, MIN(leaves, waiting));
}

static bool pass_lull(struct pipeline *pipeline, int64_t time)
{
	bool alerts = pipeline->sink == &pipeline->alarm.sink, thins = pipeline->sink == &pipeline->throttle.sink;
	struct lull lull = { .until = next_input(pipeline, time) };

	if (thins)
		lull.wanted = throttle_next_wanted(&pipeline->throttle);
	else if (alerts && alarm_is_settled(&pipeline->alarm))
		lull.wanted = INT64_MAX;
	if (!lull_pass(&pipeline->machine, &lull))
		return false;
	if (lull.answers && thins)
		throttle_skip(&pipeline->throttle, lull.answers, lull.last);
	else if (lull.answers)
		alarm_skip(&pipeline->alarm, lull.last);
	return true;
}

/* Where the machine can move to with no tick, over time that was not watched. */
static int64_t end_of_gap(const struct pipeline *pipeline, int64_t time)
{
	const struct machine *machine = &pipeline->machine;
	int64_t end = MIN(time, leap_unwatched(machine)), grain = machine->circuit->grain;

	if (end <= machine->now)
		return machine->now;
	end = MIN(end, machine_first_waiting(machine));
	for_each_branch(pipeline, branch)
		end = MIN(end, upper_horizon(branch->upper, 0));
	return MAX(machine->now, end - end % grain - grain);
}

static bool move(struct pipeline *pipeline, int64_t time)
{
	return long_gap_reach(&pipeline->gap, &pipeline->machine, time) && machine_move(&pipeline->machine, time);
}

static bool run_ticks(struct pipeline *pipeline, int64_t time, struct error *error)
{
	struct machine *machine = &pipeline->machine;
	int64_t grain = machine->circuit->grain, from = machine->coverage.from;

	if (machine->now == MACHINE_UNBEGUN && time < from) /* a long pane starts before its first row */
		return true;
	if (machine->now == MACHINE_UNBEGUN)
		machine->now = from - from % grain;
	while (!machine->done) {
		if (time - machine->now > LEAST_LULL * grain && lull_is_possible(machine) && !pass_lull(pipeline, time))
			return false;
		if (!long_gap_pass(&pipeline->gap, machine, next_input(pipeline, time)))
			return false;
		machine->now = end_of_gap(pipeline, time);

		int64_t end = next_tick(pipeline), waiting = machine_first_waiting(machine);

		if (MIN(end, waiting) > time)
			break;
		if (!goes_on(pipeline, error) ||
		    !(waiting < end ? move(pipeline, waiting)
				    : run_tick(pipeline, MAX(end, machine->now + grain), error)))
			return false;
	}
	return long_gap_reach(&pipeline->gap, machine, time) && machine_move(machine, time - time % grain);
}

static bool advance(struct pipeline *pipeline, int64_t time, struct error *error)
{
	if (!pipeline->plan->circuit)
		return goes_on(pipeline, error) && upper_advance(pipeline->branches->upper, time, error);

	struct machine *machine = machine_of(pipeline, error);

	pipeline->until = time;
	for_each_branch(pipeline, branch)
		if (!is_merged(branch) && !upper_advance(branch->upper, time, error))
			return false;
	return (!machine->circuit->timed || !time || run_ticks(pipeline, time, error)) &&
	       stream_flush(machine_root(machine));
}

static bool advance_alarm(struct pipeline *pipeline, int64_t time, struct error *error)
{
	return !pipeline->plan->heading.events || alarm_advance(&pipeline->alarm, time, error);
}

bool pipeline_advance(struct pipeline *pipeline, int64_t time, struct error *error)
{
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	return advance(pipeline, time ? own_time(pipeline, time) : 0, error) && advance_alarm(pipeline, time, error);
}

int64_t pipeline_horizon(const struct pipeline *pipeline, int64_t ticks)
{
	if (!pipeline->plan->circuit)
		return upper_horizon(pipeline->branches->upper, ticks);

	int64_t grain = pipeline->plan->circuit->grain;

	return end_of_gap(pipeline, INT64_MAX) - pipeline->machine.lead +
	       MAX(grain, MIN(grain, 86400 * SECOND) * ticks);
}

/* Where time does not matter, a leaf holds its groups until an answer is wanted. */
static bool empty_leaves(struct pipeline *pipeline, struct error *error)
{
	if (!pipeline_thin_leaves(pipeline, INT64_MAX, error))
		return false;
	for_each_branch(pipeline, branch)
		if (!upper_finish(branch->upper, 0, error) || !pipeline_open_branch(branch, error))
			return false;
	return true;
}

bool pipeline_preview(struct pipeline *pipeline, int64_t now, struct error *error)
{
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	if (!pipeline->plan->circuit)
		return upper_preview(pipeline->branches->upper, now, error);

	struct machine *machine = machine_of(pipeline, error);

	if (machine_root(machine)->node->mode != STREAM_MODE_LAST || machine->done)
		return true;
	return (machine->circuit->timed || empty_leaves(pipeline, error)) && machine_answer(machine, true);
}

/* Where a circuit waits for the clock, rows go to the tick under way. */
bool pipeline_step(struct pipeline *pipeline, int64_t time, int64_t step, struct error *error)
{
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	if (!pipeline->plan->circuit)
		return upper_step(pipeline->branches->upper, time, step, error);

	struct machine *machine = &pipeline->machine;
	int64_t behind = MAX(machine->reached - own_time(pipeline, time), 0); /* from earlier steps */
	int64_t lead = leap_lead(machine, step - behind);

	if (step < 0)
		machine->reached = MAX(machine->reached, own_time(pipeline, time) + 1);
	if (step + lead > 0)
		pipeline_flaw(pipeline, (struct flaw){ time, time + step + lead, QUALITY_SHORT, true });
	machine->lead += lead;
	if (step < 0) /* this time comes twice */
		pipeline_flaw(pipeline, (struct flaw){ time + step, time, .quality = QUALITY_SHORT });
	return true;
}

static bool finish_circuit(struct pipeline *pipeline, int64_t last, struct error *error)
{
	struct machine *machine = machine_of(pipeline, error);
	bool answered = machine->done && machine_root(machine)->node->mode == STREAM_MODE_LAST;

	if (!machine->circuit->timed)
		return empty_leaves(pipeline, error) && machine_answer(machine, false) &&
		       stream_flush(machine_root(machine));
	last = MAX(last, machine->now);
	for_each_branch(pipeline, branch)
		last = MAX(last, upper_last_time(branch->upper));

	int64_t end = machine_end(machine, last);

	if (!advance(pipeline, MAX(end, roundup(last + 1, machine->circuit->grain)), error))
		return false;
	answered |= machine->done && machine_root(machine)->node->mode == STREAM_MODE_LAST;
	return answered || machine_answer(machine, false);
}

bool pipeline_finish(struct pipeline *pipeline, int64_t last, struct error *error)
{
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	return (pipeline->plan->circuit ? finish_circuit(pipeline, own_time(pipeline, last), error)
					: upper_finish(pipeline->branches->upper, last, error)) &&
	       advance_alarm(pipeline, cadence_next(&pipeline->plan->cadence, last), error) &&
	       throttle_finish(&pipeline->throttle, error);
}
