/* Sends the rows of an executor's tables up its circuit: before any other row, and again after it starts afresh. */
#include "cql/exec/executor_tables.h"

#include "cql/exec/executor_internal.h"
#include "cql/types/prefix_table.h"

/* The highest operator above a fixed one that still reads only tables. */
static const struct op *last_fixed(const struct op *op)
{
	while (op->parent && op->parent->node->constant)
		op = op->parent;
	return op;
}

/* Whether the rows of a fixed operator go no further than a join, until rows of the other side meet them. */
static bool stops_at_join(const struct op *op)
{
	const struct op *top = last_fixed(op);

	return top->parent && top->parent->node->kind == NODE_JOIN && join_looks_up_side(top->parent->node, top->side);
}

/* Rows that were printed, or that entered a window, belong to the time at which they came, and must not come twice. */
bool executor_table_is_resent(const struct op *op)
{
	if (!op->node->constant || stops_at_join(op))
		return false;
	for (op = last_fixed(op); op->parent; op = op->parent) {
		const struct node *above = op->parent->node;

		if (above->kind == NODE_MAP || above->kind == NODE_INDEX_JOIN ||
		    (above->kind == NODE_JOIN && join_looks_up_side(above, !op->side)))
			continue;
		return above->kind == NODE_JOIN || above->kind == NODE_GROUP || above->kind == NODE_RANK ||
		       above->kind == NODE_SORT || above->kind == NODE_MATERIALIZE ||
		       (above->kind == NODE_AGGREGATE && !above->grouping.partial);
	}
	return false;
}

static const struct table_use *table_of(const struct op *op)
{
	return op->node->kind == NODE_INPUT ? op->scheduler->plan->inputs[op->node->source].table : NULL;
}

static bool send_table(struct op *op)
{
	const struct prefix_table *table = table_of(op)->prefix_table;

	for (op->out.count = 0;
	     op->cursor.offset < prefix_table_count(table) && op->out.count < op->scheduler->capacity;) {
		prefix_table_row(table, (uint32_t)op->cursor.offset++, op->row);
		row_batch_add(&op->out, op->row, 1);
	}
	return op_send(op, &op->out, op->out.count ? send_table : NULL);
}

static bool send_rows(struct op *op)
{
	if (!table_of(op))
		return !op->type->holds_back || scheduler_call(op, op->type->tick);
	op->cursor.offset = 0;
	return scheduler_call(op, send_table);
}

static bool send_if_looked_up(struct op *op)
{
	return !op->node->constant || !stops_at_join(op) || send_rows(op);
}

static bool send_unless_looked_up(struct op *op)
{
	return !op->node->constant || stops_at_join(op) || send_rows(op);
}

static bool end_reading(struct scheduler *scheduler)
{
	scheduler->reading_tables = false;
	return true;
}

static bool read_other_tables(struct scheduler *scheduler)
{
	return scheduler_add_task(scheduler, end_reading) && scheduler_visit(scheduler, send_unless_looked_up);
}

/* A join does not hold the rows that look a table up, so such a table must be whole before any come. */
static bool read_tables(struct scheduler *scheduler)
{
	return scheduler_add_task(scheduler, read_other_tables) && scheduler_visit(scheduler, send_if_looked_up);
}

bool executor_tables_read(struct executor *executor, struct error *error)
{
	executor->scheduler.reading_tables = true;
	return executor_begin(executor, read_tables, error);
}

static bool send_if_resent(struct op *op)
{
	return !executor_table_is_resent(op) || send_rows(op);
}

void executor_resend_tables(struct scheduler *scheduler)
{
	scheduler->urgent_visit = send_if_resent;
	scheduler->urgently_visited = 0;
}

bool executor_is_at_tables(const struct scheduler *scheduler)
{
	for (const struct op *op = scheduler->active; op; op = op->caller)
		if (op->node->constant)
			return true;
	return scheduler->reading_tables || scheduler->urgent_visit;
}
