/* OUTPUT EVERY n ROWS: counts a stream's rows, and has the query answered after the first and after every nth. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"
#include "cql/exec/unit_weights.h"

enum { PASSED }; /* marks */

struct row_counter {
	struct op op;
	const struct row_batch *rows; /* in hand */
	size_t next;
	int64_t sent;   /* of the copies of that row */
	int64_t part;   /* the weight of a row that is sent in parts */
	size_t visited; /* operators, for the answer under way */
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

static bool is_above(const struct op *other, const struct op *op)
{
	while (op && op != other)
		op = op->parent;
	return op;
}

/* In other branches of a join or a union, an operator over a window of time keeps to its own ticks. */
static bool ticks_for_answer(const struct op *other, const struct op *op)
{
	const struct node *node = other->node;

	if (!other->type->tick || circuit_counts_node(op->scheduler->circuit, node))
		return false;
	if (is_above(other, op))
		return other->type->holds_back || node->on_demand;
	return !node->constant && !node->schedule.count && (other->type->holds_back || node->grouping.partial);
}

/* Whatever holds back a part of the answer ticks now, out of turn, inputs first. */
static bool tick_next(struct op *op)
{
	struct row_counter *self = OP_OWNER(struct row_counter, op);

	while (self->visited < op->scheduler->circuit->node_count) {
		struct op *other = op->scheduler->ops[self->visited++];

		if (ticks_for_answer(other, op))
			return op_then(op, tick_next) && scheduler_call(other, other->type->tick);
	}
	return op_then(op, send_more);
}

static bool answer(struct op *op)
{
	op->scheduler->row_number = op->marks[PASSED];
	op->scheduler->unanswered = false;
	OP_OWNER(struct row_counter, op)->visited = 0;
	return tick_next(op);
}

static bool send_more(struct op *op)
{
	struct row_counter *self = OP_OWNER(struct row_counter, op);
	const struct row_batch *rows = self->rows;
	int64_t every = op->node->count, passed = op->marks[PASSED], room = passed ? every - passed % every : 1;
	size_t first = self->next;

	if (!rows || first == rows->count)
		return true;

	size_t next = first, end = self->sent ? first : rows->count;

	op->marks[PASSED] += room;
	if (unit_of_weights(rows->weights) > 0) {
		next += MIN(end - first, (size_t)room);
		room -= (int64_t)(next - first);
	}
	for (; room && next < end && rows->weights[next] <= room; next++)
		room -= MAX(rows->weights[next], 0);
	op->marks[PASSED] -= room;
	self->next = next;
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

/* At the end of the input the last row is answered, if it was not, or if other sources have had rows since. */
static bool finish(struct op *op)
{
	int64_t passed = op->marks[PASSED];
	bool answered = (passed == 1 || passed % op->node->count == 0) && !op->scheduler->unanswered;

	OP_OWNER(struct row_counter, op)->rows = NULL;
	return !passed || answered || answer(op);
}

const struct op_type count_rows_op = {
	.size = sizeof(struct row_counter), .describe = describe, .start = start, .push = push, .finish = finish
};
