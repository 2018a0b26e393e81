#include "cql/exec/time/idle_skip.h"

#include <sys/param.h>

static bool repeats(const struct op *op)
{
	return op->type == &stream_op && op->node->mode == STREAM_MODE_WHOLE;
}

bool lull_is_possible(const struct machine *machine)
{
	bool possible = false;

	for_each_op(machine, op)
		possible |= repeats(op) || op->type == &group_op;
	return possible && !machine->live && !machine->plan->recalls;
}

/* Whether all above it depends only on its rows at the end. */
static bool counts_only_at_end(const struct op *op)
{
	for (op = op->parent; op->parent; op = op->parent)
		if (op->type != &map_op && op->type != &group_op && op->type != &rank_op && op->type != &join_op &&
		    op->type != &probe_op)
			return false;
	return op->node->mode == STREAM_MODE_LAST;
}

/* Whether each of its rows is a row of the root's answer, whatever its values. An alert also minds which rank first. */
static bool is_shown_as_it_is(const struct op *op)
{
	for (op = op->parent; op->parent; op = op->parent)
		if (op->type == &map_op ? op->node->filter != NULL
					: op->type != &rank_op || op->machine->plan->heading.events)
			return false;
	return repeats(op);
}

/* Whether its window has left all the time that was watched, so that its rates stay NULL. */
static bool is_past_the_input(const struct op *op)
{
	int64_t range = op->node->grouping.traits.range;

	return range && cadence_last(&op->node->cadence, op->machine->now) - range >= op->machine->coverage.to;
}

/* These give the time before which an operator that is due has no tick of consequence; or 0. */

static int64_t calm_of_rates(const struct op *op)
{
	if (!group_awaits_only_time(op))
		return 0;
	if (counts_only_at_end(op) || is_shown_as_it_is(op) || is_past_the_input(op))
		return INT64_MAX;
	return group_window_is_full(op) ? op->machine->coverage.to : 0;
}

static int64_t calm_of_stream(const struct op *op, int64_t first)
{
	const struct op *above = op->parent;

	if (!op->node->undated)
		return 0;
	if (counts_only_at_end(op))
		return INT64_MAX;
	while (above->type == &map_op || above->type == &probe_op)
		above = above->parent;
	if (above->type == &group_op && above->node->grouping.merges)
		return cadence_next(&above->node->cadence, first - 1);
	return above->type == &window_op ? roundup(first, above->node->window.pane) : 0;
}

static int64_t calm_of(const struct op *op, const struct lull *lull, int64_t first)
{
	if (op->type == &group_op)
		return calm_of_rates(op);
	if (!repeats(op) || op->node->cadence.count > 1)
		return 0;
	if (op->parent)
		return MIN(calm_of_stream(op, first), op->last_tick);
	return MIN(MAX(stream_first_answer(op), stream_is_unchanged(op) ? lull->wanted : 0), op->last_tick);
}

bool lull_pass(struct machine *machine, struct lull *lull)
{
	int64_t from = machine->now, until = lull->until, to = INT64_MAX;

	for_each_op(machine, op) {
		int64_t next = machine_next_of(op);

		if (next != INT64_MAX)
			until = MIN(until, MAX(next, calm_of(op, lull, next)));
	}
	/* An operator's last tick in the lull is run, so that what follows finds all as it would have been. */
	for_each_op(machine, op)
		if (machine_next_of(op) < until)
			to = MIN(to, cadence_last(&op->node->cadence, until - 1) - machine->circuit->grain);
	if (to == INT64_MAX || to <= from)
		return true;
	for_each_op(machine, op) {
		int64_t first = repeats(op) ? machine_next_of(op) : INT64_MAX;

		if (first > to)
			continue;

		int64_t last = cadence_last(&op->node->cadence, to);
		int64_t ticks = 1 + (last - first) / (cadence_next(&op->node->cadence, first) - first);

		machine->clock = last - 1;
		if (op->parent && !stream_repeat(op, ticks))
			return false;
		if (!op->parent && first >= stream_first_answer(op))
			*lull = (struct lull){ .answers = ticks, .last = last };
	}
	machine->clock = machine->now = to;
	return true;
}
