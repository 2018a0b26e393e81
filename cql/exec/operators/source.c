/* Where rows enter a circuit. One whose tick has not come waits here, so no other operator sees rows out of time. */
#include <inttypes.h>

#include "cql/exec/operators/operator.h"
#include "cql/types/time_parse.h"

enum { WAITING, PRESENT }; /* Z-sets: the shelf's model, and a change log's rows */
enum { SERIAL };           /* marks */

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, WAITING, 1, true);
	op_set_up_zset(op, PRESENT, 1, false);
}

/* Other operators trust that a row leaves only if it came. */
static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	enum { REPORTED = 5 };
	struct scheduler *scheduler = op->scheduler;
	struct zset *present = &op->zsets[PRESENT];

	(void)side;
	if (op->node->grows)
		return op_emit(op, row, weight);
	key_begin(op);

	struct entry *entry = key_add_row(op, row, op->node->row.count) ? key_enter(op, present, weight) : NULL;

	if (!entry)
		return false;
	if (entry->words[0] >= 0)
		return op_emit(op, row, weight) && (!zset_is_littered(present) || zset_sweep(present, op_error(op)));
	zset_weigh(present, entry, 0);
	if (scheduler->bad_rows++ < REPORTED)
		notices_say(scheduler->notices,
			    "%s takes away a row that it does not hold, in second %" PRId64 "; that change is left out",
			    scheduler->plan->inputs[op->node->source].schema->name, scheduler->clock / SECOND);
	return true;
}

bool source_take(struct op *op, int64_t time, const struct value *row, int64_t weight)
{
	struct scheduler *scheduler = op->scheduler;
	int64_t grain = scheduler->circuit->grain;

	if (!scheduler->circuit->timed || op->node->fixed ||
	    (scheduler->now != SCHEDULER_UNBEGUN && time - scheduler->now < grain))
		return push(op, 0, row, weight);

	struct zset *waiting = shelf_enter(&op->shelf, time - time % grain, &op->zsets[WAITING], op_error(op));

	return waiting && op_append(op, waiting, &op->marks[SERIAL], row, weight);
}

int64_t source_first_waiting(const struct op *op)
{
	return shelf_count(&op->shelf) ? shelf_at(&op->shelf, 0)->start : INT64_MAX;
}

bool source_release(struct op *op)
{
	const struct zset *waiting = &shelf_at(&op->shelf, 0)->zset;

	hash_table_for_each(&waiting->hash_table, entry)
	{
		tuple_get_row(zset_key(waiting, entry) + key_serial_size(op), op->row, op->node->row.count);
		if (!push(op, 0, op->row, entry->words[0]))
			return false;
	}
	return shelf_drop(&op->shelf, op_checkpoint(op), op_error(op));
}

const struct op_type source_op = { sizeof(struct op), start, .push = push };
