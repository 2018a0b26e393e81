/* A join to every network of a table that holds an address, through the table's index. */
#include <sys/param.h>

#include "cql/exec/scheduler.h"
#include "cql/types/prefix_table.h"

enum { FANOUT }; /* marks: the most rows of the table that one row has met */

struct prefix_join {
	struct op op;
	const struct row_batch *rows; /* in hand */
	size_t next;
	bool matching; /* that row has begun */
	struct match match;
	int64_t matches;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->exprs(to,
		  node->join == JOIN_PADDED ? "left join every network that holds " : "join every network that holds ",
		  node->exprs.items, 1);
	to->exprs(to, ", testing ", &node->filter, 1);
}

static bool match_more(struct op *op)
{
	struct prefix_join *self = OP_OWNER(struct prefix_join, op);
	const struct node *node = op->node;
	const struct prefix_table *table = op->scheduler->plan->inputs[node->source].table->prefix_table;
	size_t width = node->inputs[0]->row.count;

	op->out.count = 0;
	for (size_t steps = 0; self->next < self->rows->count && steps < op->scheduler->capacity; steps++) {
		int64_t weight = self->rows->weights[self->next];

		if (!self->matching) {
			row_batch_get(self->rows, self->next, op->row);

			struct value address = expr_evaluate(node->exprs.items[0], op_evaluation(op, op->row));

			self->match = prefix_table_match(table, (size_t)node->count, &address);
			self->matches = 0;
		}
		self->matching = self->match.row != PREFIX_TABLE_NONE;
		if (self->matching) {
			prefix_table_row(table, self->match.row, op->row + width);
			match_next(&self->match);
			if (!expr_test(node->filter, op_evaluation(op, op->row)))
				continue;
			op->marks[FANOUT] = MAX(op->marks[FANOUT], self->matches + 1);
			self->matches++;
		} else {
			memset(op->row + width, 0, (node->row.count - width) * sizeof *op->row);
			self->next++;
		}
		if (self->matching || (!self->matches && node->join == JOIN_PADDED))
			row_batch_add(&op->out, op->row, weight);
	}
	op->scheduler->work += op->scheduler->capacity;
	return op_send(op, &op->out, self->next < self->rows->count ? match_more : NULL);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct prefix_join *self = OP_OWNER(struct prefix_join, op);

	(void)side;
	self->rows = rows;
	self->next = 0;
	self->matching = false;
	return match_more(op);
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	(void)period;
	verdict_multiply(verdict, op->marks[FANOUT]);
}

const struct op_type prefix_join_op = { .size = sizeof(struct prefix_join),
					.describe = describe,
					.start = op_make_output,
					.push = push,
					.judge = judge,
					.timeless = true };
