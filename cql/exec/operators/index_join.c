/* A join to a table through one of its indexes: to every network that holds an address, or every range that holds a
 * value. The table and the index belong to the plan, so this holds no state. */
#include <sys/param.h>

#include "cql/exec/scheduler.h"
#include "cql/plan/range_search.h"

enum { FANOUT }; /* marks: the most rows of the table that one row has met */

struct index_join {
	struct op op;
	const struct row_batch *rows; /* the batch being joined */
	size_t next;
	bool matching; /* that row has begun */
	int64_t matches;
	struct match network; /* the next match, of a prefix join */
	size_t probe;         /* of a range join */
	uint32_t range;       /* that probe's latest match, or INTERVAL_NONE before its first */
	struct interval_bound sought[2];
	struct value *scratch;
	struct row_batch unmatched;
};

static void describe_ranges(const struct range_search *ranges, const struct describer *to)
{
	const char *const ends[] = { ranges->strict_high ? " > " : " >= ", ranges->strict_low ? " < " : " <= " };

	for (size_t probe = 0; probe < ranges->probe_count; probe++) {
		for (size_t i = 0; i < ranges->indexed.count; i++) {
			size_t after = ranges->indexed.count - 1 - i;

			to->exprs(to,
				  i       ? " AND "
				  : probe ? ", and on "
					  : " by a range index on ",
				  &ranges->indexed.items[i], 1);
			to->exprs(to, after < 2 ? ends[after] : " = ", &ranges->probes[probe].sought.items[i], 1);
		}
	}
	to->exprs(to, ", of the rows where ", ranges->filters.items, ranges->filters.count);
}

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "%sjoin %s", node->join == JOIN_KIND_LEFT ? "left " : "",
		 node->ranges ? to->plan->inputs[node->source].schema->name : "every network that holds ");
	to->exprs(to, "", node->exprs.items, node->exprs.count);
	if (node->ranges)
		describe_ranges(node->ranges, to);
	to->exprs(to, ", testing ", &node->filter, 1);
}

static void start(struct op *op, struct arena *arena)
{
	const struct range_search *ranges = op->node->ranges;
	size_t width = op->scheduler->plan->inputs[op->node->source].schema->count;

	op_make_output(op, arena);
	OP_OWNER(struct index_join, op)->unmatched = op_make_unmatched(op, arena);
	if (ranges)
		OP_OWNER(struct index_join, op)->scratch =
			arena_new(arena, struct value, MAX(width, ranges->indexed.count));
}

/* These two put the next match's columns in `right`, or return false if there is none. `resumed` says that the step
 * has just begun, so that what was computed from the left row is gone. */
static bool next_network(struct index_join *self, const struct prefix_table *table, struct value *right)
{
	struct op *op = &self->op;

	if (!self->matching) {
		struct value address = expr_evaluate(op->node->exprs.items[0], op_evaluation(op, op->row));

		self->network = prefix_table_match(table, (size_t)op->node->count, &address);
	}
	if (self->network.row == PREFIX_TABLE_NONE)
		return false;
	prefix_table_row(table, self->network.row, right);
	match_next(&self->network);
	return true;
}

static bool next_range(struct index_join *self, const struct prefix_table *table, struct value *right, bool resumed)
{
	struct op *op = &self->op;
	const struct range_search *ranges = op->node->ranges;

	if (!self->matching) {
		self->probe = 0;
		self->range = INTERVAL_NONE;
	}
	for (; self->probe < ranges->probe_count; self->probe++) {
		bool first = self->range == INTERVAL_NONE;

		if ((first || resumed) &&
		    !range_search_bounds(&ranges->probes[self->probe].sought, op_evaluation(op, op->row), self->scratch,
					 self->sought)) {
			self->range = INTERVAL_NONE;
			continue;
		}
		self->range = first ? interval_index_first(ranges->index, self->sought[0], self->sought[1])
				    : interval_index_next(ranges->index, self->range, self->sought[1]);
		if (self->range != INTERVAL_NONE)
			break;
	}
	if (self->range == INTERVAL_NONE)
		return false;
	prefix_table_row(table, interval_index_row(ranges->index, self->range), self->scratch);
	for (size_t i = 0; i < ranges->columns.count; i++)
		right[i] = expr_evaluate(ranges->columns.items[i], op_evaluation(op, self->scratch));
	return true;
}

static bool match_more(struct op *op)
{
	struct index_join *self = OP_OWNER(struct index_join, op);
	const struct node *node = op->node;
	const struct prefix_table *table = op->scheduler->plan->inputs[node->source].table->prefix_table;
	size_t width = node->inputs[0]->row.count, steps = 0;

	arena_free(&op->texts);
	for (op->out.count = 0; self->next < self->rows->count && steps < op->scheduler->capacity; steps++) {
		int64_t weight = self->rows->weights[self->next];

		if (!self->matching) {
			row_batch_get(self->rows, self->next, op->row);
			self->matches = 0;
		}
		self->matching = node->ranges ? next_range(self, table, op->row + width, !steps)
					      : next_network(self, table, op->row + width);
		if (self->matching) {
			if (!expr_test(node->ranges ? node->ranges->probes[self->probe].filter : NULL,
				       op_evaluation(op, op->row)) ||
			    !expr_test(node->filter, op_evaluation(op, op->row)))
				continue;
			self->matches++;
			op->marks[FANOUT] = MAX(op->marks[FANOUT], self->matches);
		} else {
			memset(op->row + width, 0, (node->row.count - width) * sizeof *op->row);
			self->next++;
		}
		if (self->matching || (!self->matches && node->join == JOIN_KIND_LEFT))
			row_batch_add(&op->out, op->row, weight);
	}
	op->scheduler->work += steps;
	return op_send(op, &op->out, self->next < self->rows->count ? match_more : NULL);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct index_join *self = OP_OWNER(struct index_join, op);

	(void)side;
	if (rows->keyless)
		return op_send_unmatched(op, &self->unmatched, rows);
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

const struct op_type index_join_op = { .size = sizeof(struct index_join),
				       .describe = describe,
				       .start = start,
				       .push = push,
				       .judge = judge,
				       .takes_keyless = true,
				       .timeless = true };
