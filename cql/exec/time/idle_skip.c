#include "cql/exec/time/idle_skip.h"

#include <sys/param.h>

static bool repeats(const struct op *op)
{
	return op->type == &stream_op && op->node->mode == STREAM_MODE_WHOLE;
}

bool idle_skip_is_possible(const struct scheduler *scheduler)
{
	bool possible = false;

	for_each_op(scheduler, op)
		possible |= repeats(op) || op->type == &group_op;
	return possible && !scheduler->live && !scheduler->plan->reads_history;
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
					: op->type != &rank_op || op->scheduler->plan->heading.events)
			return false;
	return repeats(op);
}

/* Whether its window has left all the time that was watched, so that its rates stay NULL. */
static bool is_past_the_input(const struct op *op)
{
	int64_t range = op->node->grouping.traits.range;

	return range && cadence_last(&op->node->cadence, op->scheduler->now) - range >= op->scheduler->coverage.to;
}

/* These give the time before which an operator that is due has no tick of consequence; or 0. */

static int64_t calm_of_rates(const struct op *op)
{
	if (!group_awaits_only_time(op))
		return 0;
	if (counts_only_at_end(op) || is_shown_as_it_is(op) || is_past_the_input(op))
		return INT64_MAX;
	return group_window_is_full(op) ? op->scheduler->coverage.to : 0;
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

static int64_t calm_of(const struct op *op, const struct idle_skip *idle_skip, int64_t first)
{
	if (op->type == &group_op)
		return calm_of_rates(op);
	if (!repeats(op) || op->node->cadence.count > 1)
		return 0;
	if (op->parent)
		return MIN(calm_of_stream(op, first), op->last_tick);
	return MIN(MAX(stream_first_answer(op), stream_is_unchanged(op) ? idle_skip->wanted : 0), op->last_tick);
}

bool idle_skip_pass(struct scheduler *scheduler, struct idle_skip *idle_skip)
{
	int64_t from = scheduler->now, until = idle_skip->until, to = INT64_MAX;

	for_each_op(scheduler, op) {
		int64_t next = scheduler_next_of(op);

		if (next != INT64_MAX)
			until = MIN(until, MAX(next, calm_of(op, idle_skip, next)));
	}
	/* An operator's last tick in the idle skip is run, so that what follows finds all as it would have been. */
	for_each_op(scheduler, op)
		if (scheduler_next_of(op) < until)
			to = MIN(to, cadence_last(&op->node->cadence, until - 1) - scheduler->circuit->grain);
	if (to == INT64_MAX || to <= from)
		return true;
	for_each_op(scheduler, op) {
		int64_t first = repeats(op) ? scheduler_next_of(op) : INT64_MAX;

		if (first > to)
			continue;

		int64_t last = cadence_last(&op->node->cadence, to);
		int64_t ticks = 1 + (last - first) / (cadence_next(&op->node->cadence, first) - first);

		scheduler->clock = last - 1;
		if (op->parent && !stream_repeat(op, ticks))
			return false;
		if (!op->parent && first >= stream_first_answer(op))
			*idle_skip = (struct idle_skip){ .answers = ticks, .last = last };
	}
	scheduler->clock = scheduler->now = to;
	return true;
}
