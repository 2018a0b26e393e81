/* LIMIT on a stream: passes on its first rows. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"

enum { PASSED }; /* marks */

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "the first %" PRId64 " rows", node->count);
}

/* The query is done when a LIMIT that all its rows must pass is reached. */
static void note_limit(struct op *op)
{
	const struct op *above = op->parent;

	while (above->node->kind == NODE_MAP && above->node->input_count == 1)
		above = above->parent;
	op->scheduler->done |=
		op->marks[PASSED] == op->node->count && !above->parent && above->node->mode == STREAM_MODE_PASS;
}

static void start(struct op *op, struct arena *arena)
{
	op->out = row_batch_new(arena, op->node->row.count, op->scheduler->capacity);
	note_limit(op);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct row_batch *out = &op->out;

	(void)side;
	memcpy(out->columns, rows->columns, out->width * sizeof *out->columns);
	for (out->count = 0; out->count < rows->count && op->marks[PASSED] < op->node->count; out->count++) {
		out->weights[out->count] = MIN(rows->weights[out->count], op->node->count - op->marks[PASSED]);
		op->marks[PASSED] += out->weights[out->count];
	}
	note_limit(op);
	return op_send(op, out, NULL);
}

const struct op_type limit_op = { .size = sizeof(struct op), .describe = describe, .start = start, .push = push };
