#include "cql/exec/executor_pending.h"

#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/operators/group_table.h"

/* Whether its answers come after so many rows, and no row waits for a tick on its way there. */
static bool answers_by_count_alone(const struct executor *executor)
{
	for_each_op(&executor->scheduler, op)
		if (op->node->kind == NODE_WINDOW || op->node->kind == NODE_WINDOW_BOUNDS ||
		    op->node->kind == NODE_STREAM || pane_count(&op->panes))
			return false;
	return circuit_root(executor->plan->circuit)->mode == STREAM_MODE_COUNTED;
}

int64_t executor_pending_last_tick(const struct executor *executor, int64_t time, int64_t limit)
{
	const struct circuit *circuit = executor->plan->circuit;
	int64_t ticks[MOST_NODES], last = time;

	if (!circuit->timed || answers_by_count_alone(executor))
		return time;
	circuit_find_ticks(circuit, time, ticks);
	for (size_t i = 0; i < circuit->node_count; i++)
		last = ticks[i] <= limit ? MAX(last, ticks[i]) : last;
	return last;
}

bool executor_pending_sums_fit(const struct executor *executor, struct error *error)
{
	for_each_op(&executor->scheduler, op)
		if (op->node->grouping.group_input_count && !group_table_sums_fit(op, error))
			return false;
	return true;
}
