#include "cql/exec/pending.h"

#include <sys/param.h>

#include "cql/exec/executor_parts.h"

int64_t pending_last_tick(const struct executor *executor, int64_t time, int64_t limit)
{
	const struct circuit *circuit = executor->plan->circuit;
	int64_t ticks[NODE_LIMIT], last = time; /* when the row leaves each node */

	if (!circuit || !circuit->timed)
		return time;
	for_each_op(&executor->scheduler, op) {
		const struct node *node = op->node;
		int64_t tick = time + 1;

		for (size_t side = 0; side < node->input_count; side++)
			tick = MAX(tick, ticks[node->inputs[side]->place]);
		if (op->type->tick && (node->kind != NODE_STREAM || node->mode != STREAM_MODE_PASS))
			tick = cadence_next(&node->cadence, tick - 1);
		ticks[node->place] = tick;
		if (tick <= limit)
			last = MAX(last, tick);
	}
	return last;
}

bool pending_sums_fit(const struct executor *executor, struct error *error)
{
	if (!executor->plan->circuit)
		return true;
	for_each_op(&executor->scheduler, op)
		if (op->type == &group_op && !group_sums_fit(op, error))
			return false;
	return true;
}
