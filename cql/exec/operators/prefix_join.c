/* A join to every network of a table that holds an address, through the table's index. */
#include <sys/param.h>

#include "cql/exec/operators/operator.h"
#include "cql/types/prefix_table.h"

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	const struct node *node = op->node;
	const struct directory *directory = op->machine->plan->inputs[node->source].table->directory;
	size_t width = node->inputs[0]->row.count;
	struct value address = expr_evaluate(node->exprs.items[0], op_over(op, row));
	int64_t matches = 0;

	(void)side;
	memcpy(op->row, row, width * sizeof *row);
	for (struct match match = directory_match(directory, (size_t)node->count, &address);
	     match.row != DIRECTORY_NONE; match_next(&match)) {
		directory_row(directory, match.row, op->row + width);
		if (!expr_test(node->filter, op_over(op, op->row)))
			continue;
		matches++;
		if (!op_emit(op, op->row, weight))
			return false;
	}
	op->marks[MARK_FANOUT] = MAX(op->marks[MARK_FANOUT], matches);
	memset(op->row + width, 0, (node->row.count - width) * sizeof *row);
	return !op->machine->evaluation.failed &&
	       (matches || node->join != JOIN_PADDED || op_emit(op, op->row, weight));
}

const struct op_type probe_op = { sizeof(struct op), .push = push };
