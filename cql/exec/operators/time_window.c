/* A window of time. Rows gather pane by pane; at a tick the panes that have ended enter, and the oldest leave. */
#include <sys/param.h>

#include "cql/exec/operators/operator.h"

enum { ENTERED }; /* marks: the panes that start before this have */

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, 0, 1, false);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	int64_t clock = MAX(op->scheduler->clock, op->marks[ENTERED]);
	struct zset *pane = shelf_enter(&op->shelf, clock - clock % op->node->window.pane, op->zsets, op_error(op));

	(void)side;
	key_begin(op);
	return pane && key_add_row(op, row, op->node->row.count) && key_enter(op, pane, weight);
}

static bool send(struct op *op, const struct zset *pane, int64_t sign)
{
	hash_table_for_each(&pane->hash_table, entry)
	{
		tuple_get_row(zset_key(pane, entry), op->row, op->node->row.count);
		if (!op_emit(op, op->row, sign * entry->words[0]))
			return false;
	}
	return true;
}

/* A SLIDE above the range leaves panes between windows, which never enter. */
static bool expire(struct op *op)
{
	while (shelf_count(&op->shelf) &&
	       shelf_at(&op->shelf, 0)->start < op->scheduler->now - op->node->window.range) {
		const struct shelved *oldest = shelf_at(&op->shelf, 0);

		if ((oldest->start < op->marks[ENTERED] && !send(op, &oldest->zset, -1)) ||
		    !shelf_drop(&op->shelf, op_checkpoint(op), op_error(op)))
			return false;
	}
	return true;
}

static size_t first_outside(const struct op *op)
{
	size_t place = shelf_count(&op->shelf);

	while (place && shelf_at(&op->shelf, place - 1)->start >= op->marks[ENTERED])
		place--;
	return place;
}

size_t window_waiting(const struct op *op)
{
	size_t count = 0;

	for (size_t place = first_outside(op); place < shelf_count(&op->shelf); place++)
		count += shelf_at(&op->shelf, place)->zset.hash_table.count;
	return count;
}

static bool tick(struct op *op)
{
	if (!expire(op))
		return false;
	for (size_t place = first_outside(op); place < shelf_count(&op->shelf); place++) {
		struct zset *pane = &shelf_at(&op->shelf, place)->zset;

		hash_table_seal(&pane->hash_table);
		if (!send(op, pane, 1))
			return false;
	}
	op->marks[ENTERED] = op->scheduler->now;
	return true;
}

static int64_t next(const struct op *op)
{
	size_t count = shelf_count(&op->shelf);

	if (!count)
		return INT64_MAX;
	if (shelf_at(&op->shelf, count - 1)->start >= op->marks[ENTERED])
		return cadence_next(&op->node->cadence, op->scheduler->now);
	return cadence_next(&op->node->cadence, shelf_at(&op->shelf, 0)->start + op->node->window.range);
}

const struct op_type window_op = { sizeof(struct op), start, push, expire, tick, .next = next };
