/* A join to every network of a table that holds an address, through the table's index. */
#include <sys/param.h>

#include "cql/exec/operators/operator.h"
#include "cql/types/prefix_table.h"

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	const struct node *node = op->node;
	const struct prefix_table *prefix_table = op->scheduler->plan->inputs[node->source].table->prefix_table;
	size_t width = node->inputs[0]->row.count;
	struct value address = expr_evaluate(node->exprs.items[0], op_over(op, row));
	int64_t matches = 0;

	(void)side;
	memcpy(op->row, row, width * sizeof *row);
	for (struct match match = prefix_table_match(prefix_table, (size_t)node->count, &address);
	     match.row != PREFIX_TABLE_NONE; match_next(&match)) {
		prefix_table_row(prefix_table, match.row, op->row + width);
		if (!expr_test(node->filter, op_over(op, op->row)))
			continue;
		matches++;
		if (!op_emit(op, op->row, weight))
			return false;
	}
	op->marks[MARK_FANOUT] = MAX(op->marks[MARK_FANOUT], matches);
	memset(op->row + width, 0, (node->row.count - width) * sizeof *row);
	return !op->scheduler->evaluation.failed &&
	       (matches || node->join != JOIN_PADDED || op_emit(op, op->row, weight));
}

const struct op_type probe_op = { sizeof(struct op), .push = push };
