#include "cql/exec/batch_expr.h"

#include "cql/exec/unit_weights.h"
#include "cql/plan/expr/merged_lists.h"

enum { LARGEST_BY_CALLS = 32 }; /* nodes; each has a vector */

static bool goes_by_calls(const struct expr *expr)
{
	if (expr->kind != EXPR_CALL || expr->size > LARGEST_BY_CALLS)
		return false;
	return expr->function->apply_batch || (expr->function->apply && !expr->function->evaluate);
}

struct batch_expr batch_expr_new(struct batch_shape shape, const struct expr *expr, const struct expr *condition)
{
	if (expr->size > LARGEST_BY_CALLS)
		expr = expr_merge_lists(shape.arena, expr);

	struct batch_expr made = { .expr = expr };

	if (expr->kind == EXPR_INPUT && !condition)
		return made;
	made.own = vector_new(shape.arena, expr->type, shape.capacity);
	if (expr->kind == EXPR_CONSTANT && !condition) {
		vector_fill(&made.own, &expr->value, shape.capacity);
		return made;
	}

	bool *read = arena_new(shape.arena, bool, shape.width);

	expr_mark_inputs(expr, read);
	for (size_t i = 0; i < shape.width; i++)
		if (read[i])
			arena_append(shape.arena, made.reads, made.read_count, i);
	made.row = arena_new(shape.arena, struct value, made.read_count ? made.reads[made.read_count - 1] + 1 : 0);
	if (condition) {
		made.condition = arena_new(shape.arena, struct batch_expr, 1);
		*made.condition = batch_expr_new(shape, condition, NULL);
		if (!type_is_wide(expr->type) && (expr->kind != EXPR_CALL || goes_by_calls(expr))) {
			made.unmasked = arena_new(shape.arena, struct batch_expr, 1);
			*made.unmasked = batch_expr_new(shape, expr, NULL);
		}
	} else if (goes_by_calls(expr)) {
		made.args = batch_exprs_new(shape, &(struct exprs){ .items = expr->args, .count = expr->count });
		made.arg_results = arena_new(shape.arena, struct vector, expr->count);
	}
	return made;
}

struct batch_expr *batch_exprs_new(struct batch_shape shape, const struct exprs *exprs)
{
	struct batch_expr *made = arena_new(shape.arena, struct batch_expr, exprs->count);

	for (size_t i = 0; i < exprs->count; i++)
		made[i] = batch_expr_new(shape, exprs->items[i], NULL);
	return made;
}

/* `mask` may be NULL. */
static void evaluate_by_rows(const struct batch_expr *self, const struct row_batch *rows, const struct vector *mask,
			     struct evaluation *evaluation)
{
	evaluation->row = self->row;
	for (size_t row = 0; row < rows->count && !evaluation->failed; row++) {
		struct value value = { 0 };

		if (!mask || mask->integers[row]) {
			for (size_t i = 0; i < self->read_count; i++)
				vector_load(&rows->columns[self->reads[i]], row, &self->row[self->reads[i]]);
			value = expr_evaluate(self->expr, evaluation);
		}
		vector_set(&self->own, row, &value);
	}
}

static void apply(const struct batch_expr *self, size_t count, struct evaluation *evaluation)
{
	const struct expr *call = self->expr;
	bool narrow = !type_is_wide(call->type);

	for (size_t i = 0; i < call->count; i++)
		narrow &= !type_is_wide(self->arg_results[i].type);
	if (call->function->apply_batch && (narrow || call->function->batch_takes_wide)) {
		call->function->apply_batch(call, self->arg_results, &self->own, count, evaluation);
		return;
	}
	for (size_t row = 0; row < count; row++) {
		struct value args[STRICT_ARGUMENT_LIMIT], value = { 0 };
		size_t known = 0;

		for (; known < call->count && !self->arg_results[known].nulls[row]; known++)
			vector_load(&self->arg_results[known], row, &args[known]);
		if (known == call->count)
			value = call->function->apply(call, args, evaluation);
		vector_set(&self->own, row, &value);
	}
}

static struct vector evaluate(const struct batch_expr *self, const struct row_batch *rows,
			      struct evaluation *evaluation)
{
	if (self->args) {
		for (size_t i = 0; i < self->expr->count; i++)
			self->arg_results[i] = evaluate(&self->args[i], rows, evaluation);
		if (!evaluation->failed)
			apply(self, rows->count, evaluation);
	} else if (self->expr->kind == EXPR_CALL) {
		evaluate_by_rows(self, rows, NULL, evaluation);
	}
	return self->expr->kind == EXPR_INPUT ? rows->columns[self->expr->input.index] : self->own;
}

/* The value is computed for all rows, unless that fails. */
static void evaluate_where(const struct batch_expr *self, const struct row_batch *rows, const struct vector *mask,
			   struct evaluation *evaluation)
{
	struct error ignored;
	struct evaluation attempt = { .error = &ignored, .texts = evaluation->texts };
	const struct vector to = self->own, from = self->unmasked ? evaluate(self->unmasked, rows, &attempt) : to;

	if (!self->unmasked || attempt.failed) {
		evaluate_by_rows(self, rows, mask, evaluation);
		return;
	}
	for (size_t row = 0; row < rows->count; row++) {
		to.nulls[row] = from.nulls[row] | !mask->integers[row];
		to.integers[row] = from.integers[row] & -mask->integers[row];
	}
}

bool batch_exprs_evaluate(struct batch_expr *exprs, size_t count, const struct row_batch *rows,
			  struct evaluation *evaluation, struct vector *results)
{
	for (size_t i = 0; i < count && !evaluation->failed; i++) {
		struct error ignored;
		struct evaluation attempt = { .error = &ignored, .texts = evaluation->texts };
		struct vector mask;

		results[i] = exprs[i].condition ? exprs[i].own : evaluate(&exprs[i], rows, &attempt);
		if (attempt.failed)
			evaluate_by_rows(&exprs[i], rows, NULL, evaluation);
		if (exprs[i].condition && batch_exprs_evaluate(exprs[i].condition, 1, rows, evaluation, &mask))
			evaluate_where(&exprs[i], rows, &mask, evaluation);
	}
	return !evaluation->failed;
}

struct batch_filter batch_filter_new(struct batch_shape shape, const struct expr *condition, const struct exprs *row,
				     const bool *wanted)
{
	if (!condition)
		return (struct batch_filter){ 0 };

	struct batch_filter filter = { .condition = batch_expr_new(shape, condition, NULL),
				       .selection = arena_new(shape.arena, uint16_t, shape.capacity),
				       .passed = row_batch_new(shape.arena, shape.width, shape.capacity) };

	filter.weights = filter.passed.weights;
	for (size_t i = 0; i < shape.width; i++)
		if (!wanted || wanted[i])
			filter.passed.columns[i] = vector_new(shape.arena, row->items[i]->type, shape.capacity);
	return filter;
}

const struct row_batch *batch_filter_apply(struct batch_filter *filter, const struct row_batch *rows,
					   struct evaluation *evaluation)
{
	struct vector verdicts;
	size_t count = 0;

	if (!filter->condition.expr)
		return rows;
	if (!batch_exprs_evaluate(&filter->condition, 1, rows, evaluation, &verdicts))
		return NULL;
	for (size_t row = 0; row < rows->count; row++) {
		filter->selection[count] = (uint16_t)row;
		count += verdicts.integers[row] != 0;
	}
	if (count == rows->count)
		return rows;

	int64_t unit = unit_of_weights(rows->weights);

	filter->passed.weights = unit ? NULL : filter->weights;
	row_batch_gather(&filter->passed, rows, filter->selection, count);
	if (unit)
		filter->passed.weights = unit_weights(unit);
	return &filter->passed;
}
