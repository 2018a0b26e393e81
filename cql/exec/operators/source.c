/* Where rows enter a circuit. One whose tick has not come waits here, so no other operator sees rows out of time. */
#include <inttypes.h>

#include "cql/exec/operators/operator.h"
#include "cql/types/time_parse.h"

enum { WAITING, PRESENT }; /* bags: the shelf's model, and a change log's rows */
enum { SERIAL };           /* marks */

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_bag(op, WAITING, 1, true);
	op_set_up_bag(op, PRESENT, 1, false);
}

/* Other operators trust that a row leaves only if it came. */
static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	enum { REPORTED = 5 };
	struct machine *machine = op->machine;
	struct bag *present = &op->bags[PRESENT];

	(void)side;
	if (op->node->grows)
		return op_emit(op, row, weight);
	key_begin(op);

	struct entry *entry = key_add_row(op, row, op->node->row.count) ? key_enter(op, present, weight) : NULL;

	if (!entry)
		return false;
	if (entry->words[0] >= 0)
		return op_emit(op, row, weight) && (!bag_is_littered(present) || bag_sweep(present, op_error(op)));
	bag_weigh(present, entry, 0);
	if (machine->bad_rows++ < REPORTED)
		notices_say(machine->notices,
			    "%s takes away a row that it does not hold, in second %" PRId64 "; that change is left out",
			    machine->plan->inputs[op->node->source].schema->name, machine->clock / SECOND);
	return true;
}

bool source_take(struct op *op, int64_t time, const struct value *row, int64_t weight)
{
	struct machine *machine = op->machine;
	int64_t grain = machine->circuit->grain;

	if (!machine->circuit->timed || op->node->fixed ||
	    (machine->now != MACHINE_UNBEGUN && time - machine->now < grain))
		return push(op, 0, row, weight);

	struct bag *waiting = shelf_enter(&op->shelf, time - time % grain, &op->bags[WAITING], op_error(op));

	return waiting && op_append(op, waiting, &op->marks[SERIAL], row, weight);
}

int64_t source_first_waiting(const struct op *op)
{
	return shelf_count(&op->shelf) ? shelf_at(&op->shelf, 0)->start : INT64_MAX;
}

bool source_release(struct op *op)
{
	const struct bag *waiting = &shelf_at(&op->shelf, 0)->bag;

	tally_for_each(&waiting->tally, entry) {
		tuple_get_row(bag_key(waiting, entry) + key_serial_size(op), op->row, op->node->row.count);
		if (!push(op, 0, op->row, entry->words[0]))
			return false;
	}
	return shelf_drop(&op->shelf, op_keeper(op), op_error(op));
}

const struct op_type source_op = { sizeof(struct op), start, .push = push };
