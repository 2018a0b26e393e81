/* A table that changes by a log. The operators above trust that a row leaves only if it came, so that is checked here.
 */
#include <inttypes.h>

#include "cql/exec/scheduler.h"

static void describe(const struct node *node, const struct describer *to)
{
	(void)node;
	to->text(to, "apply its changes");
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 1);
	op_make_output(op, arena);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	enum { REPORTED = 5 };
	struct scheduler *scheduler = op->scheduler;
	struct row_keys *keys = &scheduler->keys;
	uint16_t valid[BATCH_ROWS];
	size_t count = 0;

	(void)side;
	for (size_t row = 0; row < rows->count; row++) {
		struct entry *entry = row_keys_encode(keys, rows->columns, rows->width, row, row + 1, op_error(op))
					      ? zset_add(op->zsets, keys->keys->bytes, keys->keys->size,
							 rows->weights[row], op_error(op))
					      : NULL;

		if (!entry)
			return false;
		if (entry->words[0] >= 0) {
			valid[count++] = (uint16_t)row;
			continue;
		}
		zset_weigh(op->zsets, entry, 0);
		if (scheduler->bad_rows++ < REPORTED)
			notices_say(scheduler->notices,
				    "%s takes away a row that it does not hold, in second %" PRId64
				    "; that change is left out",
				    scheduler->plan->inputs[op->node->inputs[0]->source].schema->name,
				    scheduler->clock / SECOND);
	}
	row_batch_gather(&op->out, rows, valid, count);
	return op_send(op, &op->out, NULL) && (!zset_needs_sweep(op->zsets) || zset_sweep(op->zsets, op_error(op)));
}

const struct op_type change_log_op = { .size = sizeof(struct op), .describe = describe, .start = start, .push = push };
