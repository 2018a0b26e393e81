#include "cql/plan/scan/logical.h"

struct lifter {
	struct rewriter rewriter;
	struct logical *logical;
};

static size_t intern_fold(struct compiler *compiler, struct logical *logical, const struct expr *call)
{
	struct fold fold = { call->aggregate->fold, call->args[0], call->args[1] };

	for (size_t i = 0; i < logical->fold_count; i++) {
		const struct fold *held = &logical->folds[i];

		if (held->kind == fold.kind && expr_equal(held->argument, fold.argument) &&
		    expr_equal(held->filter, fold.filter))
			return i;
	}
	arena_append(compiler->arena, logical->folds, logical->fold_count, fold);
	return logical->fold_count - 1;
}

static size_t intern_measure(struct compiler *compiler, struct logical *logical, const struct expr *call)
{
	for (size_t i = 0; i < logical->measure_count; i++)
		if (expr_equal(logical->measures[i].call, call))
			return i;
	if (logical->measure_count == COLUMN_LIMIT)
		compiler_refuse(compiler, call->span, "a query takes at most %d different aggregates", COLUMN_LIMIT);
	arena_append(compiler->arena, logical->measures, logical->measure_count,
		     { call, intern_fold(compiler, logical, call) });
	return logical->measure_count - 1;
}

void refuse_ungrouped(struct compiler *compiler, const struct expr *expr)
{
	compiler_refuse(compiler, expr->span, "%s must be in GROUP BY or inside an aggregate",
			expr->kind == EXPR_CALL  ? expr->function->name
			: expr->kind == EXPR_END ? expr->end->name
						 : expr->column->name);
}

/* Turns an expression over packets into one over a group's row. */
static const struct expr *lift(struct rewriter *rewriter, const struct expr *expr)
{
	struct logical *logical = ((struct lifter *)rewriter)->logical;
	struct compiler *compiler = rewriter->compiler;
	size_t key = exprs_find(&logical->keys, expr);

	if (key < logical->keys.count)
		return expr_input(compiler, key, expr);
	if (expr->kind == EXPR_AGGREGATE)
		return expr_input(compiler, logical->keys.count + intern_measure(compiler, logical, expr), expr);
	if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_END)
		refuse_ungrouped(compiler, expr);
	return NULL;
}

void conjuncts_add(struct compiler *compiler, struct exprs *conjuncts, const struct expr *condition)
{
	if (condition->kind == EXPR_CALL && condition->function == function_named("AND"))
		for (size_t i = 0; i < condition->count; i++)
			conjuncts_add(compiler, conjuncts, condition->args[i]);
	else if (!expr_is_true(condition))
		exprs_add(compiler, conjuncts, condition);
}

static struct pass make_pass(struct compiler *compiler, const struct simple *query, const struct exprs *keys,
			     bool destination)
{
	struct pass pass = { .destination = destination };

	if (query->where)
		conjuncts_add(compiler, &pass.filters, query->where);
	for (size_t i = 0; i < keys->count; i++)
		arena_append(compiler->arena, pass.keys.items, pass.keys.count,
			     expr_at_end(compiler, keys->items[i], destination));
	return pass;
}

const struct expr *ends_differ(struct compiler *compiler, const struct exprs *keys)
{
	struct exprs differences = { 0 };

	for (size_t i = 0; i < keys->count; i++)
		if (expr_holds(keys->items[i], EXPR_END))
			exprs_add(compiler, &differences,
				  FUNCTION_CALL(compiler, keys->items[i]->span, "IS DISTINCT FROM",
						expr_at_end(compiler, keys->items[i], false),
						expr_at_end(compiler, keys->items[i], true)));
	return differences.count ? function_call_named(compiler, differences.items[0]->span, "OR", differences.items,
						       differences.count)
				 : NULL;
}

static void plan_passes(struct compiler *compiler, const struct simple *query, struct logical *logical)
{
	const struct expr *differ = ends_differ(compiler, &logical->keys);

	for (int end = 0; end <= (differ != NULL); end++)
		arena_append(compiler->arena, logical->passes, logical->pass_count,
			     make_pass(compiler, query, &logical->keys, end));
	if (differ)
		conjuncts_add(compiler, &logical->passes[1].filters, differ);
}

static struct exprs plain_keys(struct compiler *compiler, const struct simple *query)
{
	struct exprs keys = { 0 };

	for (size_t i = 0; i < query->outputs.count; i++)
		exprs_intern(compiler, &keys, query->outputs.items[i]);
	for (size_t i = 0; i < query->orders.count; i++)
		exprs_intern(compiler, &keys, query->orders.items[i].expr);
	return keys;
}

static bool follows_from(const struct exprs *keys, const struct expr *expr)
{
	if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_END)
		return exprs_find(keys, expr) < keys->count;
	for (size_t i = 0; i < expr->count; i++)
		if (!follows_from(keys, expr->args[i]))
			return false;
	return true;
}

/* A table's column that follows from the other keys parts no groups, and need be looked up only for those printed. */
static struct exprs needed_keys(struct compiler *compiler, const struct exprs *groups)
{
	struct exprs keys = { 0 };

	for (size_t i = 0; i < groups->count; i++) {
		const struct expr *group = groups->items[i];

		if (!expr_holds(group, EXPR_LOOKUP) || !expr_holds(group, EXPR_COLUMN) || !follows_from(groups, group))
			exprs_add(compiler, &keys, group);
	}
	return keys;
}

const struct logical *logical_plan(struct compiler *compiler, const struct simple *query)
{
	struct logical *logical = arena_new(compiler->arena, struct logical, 1);
	struct lifter lifter = { { compiler, lift }, logical };

	logical->sample = query->sample;
	logical->shape = query->unmerged       ? SHAPE_PARTIALS
			 : query->aggregated   ? SHAPE_GROUPS
			 : query->orders.count ? SHAPE_SORTED_ROWS
					       : SHAPE_ROWS;
	logical->window = query->window;
	logical->limit = query->limit;
	logical->keys = query->aggregated && !query->unmerged ? needed_keys(compiler, &query->groups)
			: query->aggregated                   ? query->groups
							      : plain_keys(compiler, query);
	plan_passes(compiler, query, logical);
	for (size_t i = 0; i < query->outputs.count; i++)
		arena_append(compiler->arena, logical->outputs.items, logical->outputs.count,
			     expr_rewrite(&lifter.rewriter, query->outputs.items[i]));
	if (query->having)
		logical->having = expr_rewrite(&lifter.rewriter, query->having);
	for (size_t i = 0; i < query->orders.count; i++) {
		struct order order = query->orders.items[i];

		order.expr = expr_rewrite(&lifter.rewriter, order.expr);
		arena_append(compiler->arena, logical->orders.items, logical->orders.count, order);
	}
	return logical;
}
