/* Filters rows and computes their columns. With several inputs it is their union. */
#include "cql/exec/scheduler.h"

struct map {
	struct op op;
	struct batch_filter filter;
	struct batch_expr *columns;
	const struct row_batch *rows; /* in which some row fails */
	struct row_batch one;
	size_t next;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "%s", node->input_count > 1 ? "union" : node->filter ? "filter" : "select");
	to->exprs(to, " ", node->filter ? &node->filter : node->exprs.items, node->filter ? 1 : node->exprs.count);
}

static void start(struct op *op, struct arena *arena)
{
	struct map *self = OP_OWNER(struct map, op);
	struct batch_shape shape = op_shape(op, arena, 0);
	bool *read = arena_new(arena, bool, shape.width);

	for (size_t i = 0; i < op->node->exprs.count; i++)
		expr_mark_inputs(op->node->exprs.items[i], read);
	self->filter = batch_filter_new(shape, op->node->filter, &op->node->inputs[0]->row, read);
	self->columns = batch_exprs_new(shape, &op->node->exprs);
	self->one = row_batch_new(arena, shape.width, 0);
	op->out = row_batch_new(arena, op->node->exprs.count, 0);
}

static bool compute(struct map *self, const struct row_batch *rows)
{
	struct op *op = &self->op;

	rows = batch_filter_apply(&self->filter, rows, op_evaluation(op, NULL));
	if (!rows)
		return false;
	op->out.count = rows->count;
	op->out.weights = rows->weights;
	return batch_exprs_evaluate(self->columns, op->out.width, rows, op_evaluation(op, NULL), op->out.columns);
}

static bool send_one(struct op *op)
{
	struct map *self = OP_OWNER(struct map, op);

	if (self->next == self->rows->count || op->scheduler->done)
		return true;
	row_batch_slice(&self->one, self->rows, self->next++, 1);
	return compute(self, &self->one) && op_send(op, &op->out, send_one);
}

/* The rows before one that fails still go on, and may end the query at its LIMIT. */
static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct map *self = OP_OWNER(struct map, op);

	(void)side;
	if (compute(self, rows))
		return op_send(op, &op->out, NULL);
	op->scheduler->evaluation.failed = false;
	op_error(op)->kind = ERROR_NONE;
	self->rows = rows;
	self->next = 0;
	return send_one(op);
}

const struct op_type map_op = {
	.size = sizeof(struct map), .describe = describe, .start = start, .push = push, .timeless = true
};
