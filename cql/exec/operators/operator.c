#include "cql/exec/operators/operator.h"

#include <math.h>

bool key_add_bytes(struct op *op, const uint8_t *bytes, size_t size)
{
	uint8_t *room = buffer_extend(&op->scheduler->key, size, op->scheduler->budget, op_error(op));

	if (room)
		memcpy(room, bytes, size);
	return room;
}

bool key_add_row(struct op *op, const struct value *row, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!key_add_value(op, &row[i]))
			return false;
	return true;
}

bool key_add_exprs(struct op *op, const struct exprs *exprs, const struct value *row, bool *null)
{
	for (size_t i = 0; i < exprs->count; i++) {
		struct value computed;
		const struct value *value = expr_locate(exprs->items[i], op_over(op, row), &computed);

		if (null)
			*null |= value->type == TYPE_NULL;
		if (!key_add_value(op, value))
			return false;
	}
	return !op->scheduler->evaluation.failed;
}

bool key_add_orders(struct op *op, const struct value *row, size_t width)
{
	for (size_t i = 0; i < op->node->orders.count; i++) {
		const struct order *order = &op->node->orders.items[i];
		const struct value *value = &row[order->expr->input.index];

		if (order->expr->input.index >= width)
			continue;

		uint8_t *room = key_room(op, TUPLE_VALUE_SIZE + (value->type == TYPE_TEXT ? value->text.length : 0));

		if (!room)
			return false;
		op->scheduler->key.size +=
			(size_t)(tuple_put_ordered(room, value, order->descending, order->nulls_first) - room);
	}
	return true;
}

void op_sample_error(struct op *op, int64_t pane, struct sample_error sample_error)
{
	int64_t start = pane ? op->scheduler->clock - op->scheduler->clock % pane : -SAMPLE_ERROR_EVER;

	if (sample_error_exists(sample_error))
		sample_errors_add(&scheduler_coverage(op->scheduler, op->node)->sample_errors, start,
				  pane ? start + pane : SAMPLE_ERROR_EVER, sample_error);
}

double op_largest(const struct op *op)
{
	double largest;

	memcpy(&largest, &op->marks[OP_MARKS - 1], sizeof largest);
	return largest;
}

/* A value that cannot be computed may be of a row that will be filtered out, so that is no failure here. */
double op_gauge(struct op *op, const struct expr *value, const struct value *row)
{
	struct error ignored;
	struct value found = expr_evaluate(value, &(struct evaluation){ row, .error = &ignored });
	double size = found.type == TYPE_NULL ? 0 : value_number(&found),
	       largest = size < 0 ? INFINITY : fmax(size, op_largest(op));

	memcpy(&op->marks[OP_MARKS - 1], &largest, sizeof largest);
	return size;
}
