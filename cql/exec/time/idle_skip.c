#include "cql/exec/time/idle_skip.h"

#include <sys/param.h>

bool idle_counts_only_at_end(const struct op *op)
{
	for (op = op->parent; op->parent; op = op->parent)
		if (!op->node->on_demand && (!op->type->timeless || op->node->grouping.partial))
			return false;
	return op->node->mode == STREAM_MODE_LAST;
}

/* An alert also minds which rows rank first. */
bool idle_is_shown_as_it_is(const struct op *op)
{
	for (op = op->parent; op->parent && op->node->kind != NODE_MATERIALIZE; op = op->parent)
		if (op->node->kind == NODE_MAP ? op->node->filter != NULL
					       : op->node->kind != NODE_RANK || op->scheduler->plan->heading.events)
			return false;
	while (op->parent && op->node->kind != NODE_STREAM)
		op = op->parent;
	return !op->parent && op->node->mode == STREAM_MODE_WHOLE;
}

static bool repeat(struct op *op)
{
	struct scheduler *scheduler = op->scheduler;
	int64_t first = op->type->repeat ? op_next_tick(op) : INT64_MAX;

	if (!op->type->repeat || first > scheduler->idle_to)
		return true;

	int64_t last = schedule_last(&op->node->schedule, scheduler->idle_to);

	scheduler->clock = last - 1;
	return op->type->repeat(op, 1 + (last - first) / (schedule_next(&op->node->schedule, first) - first));
}

static bool arrive(struct scheduler *scheduler)
{
	scheduler->clock = scheduler->now = scheduler->idle_to;
	return true;
}

bool idle_skip(struct scheduler *scheduler, int64_t until)
{
	int64_t to = INT64_MAX;

	for_each_op(scheduler, op) {
		int64_t next = op_next_tick(op),
			idle = next != INT64_MAX && op->type->idle_until ? op->type->idle_until(op, next) : 0;

		until = MIN(until, MAX(next, idle));
	}
	/* An operator's last idle tick is run, so that what follows finds all as it would have been. */
	for_each_op(scheduler, op)
		if (op_next_tick(op) < until)
			to = MIN(to, schedule_last(&op->node->schedule, until - 1) - scheduler->circuit->time_step);
	scheduler->idle_to = to;
	return to == INT64_MAX || to <= scheduler->now ||
	       (scheduler_add_task(scheduler, arrive) && scheduler_visit(scheduler, repeat));
}
