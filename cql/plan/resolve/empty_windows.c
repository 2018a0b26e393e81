#include "cql/plan/resolve/empty_windows.h"

#include "cql/plan/expr/aggregate.h"
#include "cql/types/time_parse.h"

static const struct expr *over_no_rows(struct compiler *compiler, const struct expr *expr);

/* Replaces an aggregate by its value over no rows. EXPECTED and ANOMALY stay, unless their series is then NULL. */
static const struct expr *replace_aggregate(struct rewriter *rewriter, const struct expr *expr)
{
	struct compiler *compiler = rewriter->compiler;
	struct evaluation evaluation = { .error = compiler->error, .texts = compiler->arena };

	if (expr->kind != EXPR_AGGREGATE)
		return expr_holds(expr, EXPR_AGGREGATE) ? NULL : expr;
	if (expr->aggregate->fold != FOLD_SERIES)
		return expr_constant(compiler, expr->span,
				     expr->aggregate->finish(expr, &(struct folded){ .watched = SECOND }, &evaluation));

	const struct expr *value = over_no_rows(compiler, expr->args[0]);

	return value && value->value.type == TYPE_NULL ? value : expr;
}

/* Its value for an empty window as a constant, or NULL if that is known only when the query runs. */
static const struct expr *over_no_rows(struct compiler *compiler, const struct expr *expr)
{
	const struct expr *rest =
		expr_rewrite(&(struct rewriter){ .compiler = compiler, .replace = replace_aggregate }, expr);
	struct error ignored;
	struct evaluation evaluation = { .error = &ignored, .texts = compiler->arena };

	if (rest->kinds & ~(1U << EXPR_CONSTANT | 1U << EXPR_CALL))
		return NULL;

	struct value value = rest->kind == EXPR_CALL ? function_evaluate(rest, &evaluation) : rest->value;

	return evaluation.failed ? NULL : expr_constant(compiler, expr->span, value);
}

/* Whether it forecasts a series to which an empty window gives a value. */
static bool learns_from_zeros(struct compiler *compiler, const struct select *select)
{
	struct exprs series = { 0 };

	for (size_t i = 0; i < select->outputs.count; i++)
		aggregate_find_series(compiler, select->outputs.items[i], &series);
	aggregate_find_series(compiler, select->having, &series);
	for (size_t i = 0; i < series.count; i++)
		if (!over_no_rows(compiler, series.items[i]))
			return true;
	return false;
}

bool empty_windows_count(struct compiler *compiler, const struct select *select, bool outermost)
{
	if (!select->aggregated || select->groups.count || !select->traits.range)
		return false;
	if (select->fill || learns_from_zeros(compiler, select))
		return true;
	if (!select->having)
		return !outermost;

	const struct expr *passes = over_no_rows(compiler, select->having);

	return !passes || expr_is_true(passes);
}
