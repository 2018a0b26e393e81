/* OUTPUT EVERY n ROWS: counts a stream's rows, and has the query answered after the first and after every nth. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"

enum { PASSED }; /* marks */

struct row_counter {
	struct op op;
	const struct row_batch *rows; /* in hand */
	size_t next;
	int64_t sent; /* of the copies of that row */
	int64_t part; /* the weight of a row that is sent in parts */
	struct op *ticked;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "answer every %" PRId64 " rows", node->count);
}

static void start(struct op *op, struct arena *arena)
{
	op->out = row_batch_new(arena, op->node->row.count, 0);
}

static bool send_more(struct op *op);

/* Whatever lies between here and the root ticks now, out of turn. */
static bool answer(struct op *op)
{
	struct row_counter *self = OP_OWNER(struct row_counter, op);
	struct op *above = self->ticked ? self->ticked->parent : op->parent;

	op->scheduler->row_number = op->marks[PASSED];
	while (above && !(above->type->tick && (above->type->holds_back || above->node->on_demand)))
		above = above->parent;
	self->ticked = above;
	return above ? op_then(op, answer) && scheduler_call(above, above->type->tick) : op_then(op, send_more);
}

static bool send_more(struct op *op)
{
	struct row_counter *self = OP_OWNER(struct row_counter, op);
	const struct row_batch *rows = self->rows;
	int64_t every = op->node->count, passed = op->marks[PASSED], room = passed ? every - passed % every : 1;
	size_t first = self->next;

	if (!rows || first == rows->count)
		return true;
	while (!self->sent && room && self->next < rows->count && rows->weights[self->next] <= room) {
		op->marks[PASSED] += MAX(rows->weights[self->next], 0);
		room -= MAX(rows->weights[self->next], 0);
		self->next++;
	}
	row_batch_slice(&op->out, rows, first, MAX(self->next - first, 1));
	if (self->next == first) {
		self->part = MIN(rows->weights[first] - self->sent, room);
		op->out.weights = &self->part;
		op->marks[PASSED] += self->part;
		room -= self->part;
		self->sent = (self->sent + self->part) % rows->weights[first];
		self->next += !self->sent;
	}
	return op_send(op, &op->out, room ? send_more : answer);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct row_counter *self = OP_OWNER(struct row_counter, op);

	(void)side;
	*self = (struct row_counter){ .op = *op, .rows = rows };
	return send_more(op);
}

/* At the end of the input the last row is answered, if it was not. */
static bool finish(struct op *op)
{
	OP_OWNER(struct row_counter, op)->rows = NULL;
	return op->marks[PASSED] == 1 || op->marks[PASSED] % op->node->count == 0 || answer(op);
}

const struct op_type count_rows_op = {
	.size = sizeof(struct row_counter), .describe = describe, .start = start, .push = push, .finish = finish
};
