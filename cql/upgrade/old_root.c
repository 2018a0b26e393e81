/* The top of a version 1 plan, where it had other hidden columns than today's. They are the counts and sums that an
 * error bound rests on, and the root's grouping keeps them beside the aggregates that the query names. */
#include "cql/upgrade/conversion.h"

enum { MOST_WRAPS = 2, MOST_HIDDEN = 6 };

/* Adds the aggregates behind an expression over a grouping's row. */
static void add_calls(struct compiler *compiler, const struct grouping *grouping, const struct expr *expr,
		      struct exprs *calls)
{
	if (expr && expr->kind == EXPR_INPUT && expr->input.index - grouping->key_count < grouping->measure_count)
		exprs_intern(compiler, calls, grouping->measures[expr->input.index - grouping->key_count].call);
	for (size_t i = 0; expr && i < expr->count; i++)
		add_calls(compiler, grouping, expr->args[i], calls);
}

/* Every sum had a bound, even one that the kernel cannot add up. */
static struct exprs estimates_of(struct compiler *compiler, const struct grouping *grouping)
{
	struct exprs counts = { 0 }, sums = { 0 };

	for (size_t i = 0; i < grouping->measure_count; i++) {
		const struct expr *call = grouping->measures[i].call;
		enum fold_kind fold = call->aggregate->fold;

		if (call->distinct || (fold != FOLD_COUNT && fold != FOLD_SUM && fold != FOLD_RANKS))
			continue;
		if (fold == FOLD_SUM)
			exprs_intern(compiler, &sums,
				     aggregate_call(compiler, call->span, aggregate_of_fold(FOLD_SUM), call->args[0],
						    call->args[1]));
		if (fold != FOLD_SUM || call->aggregate->mean)
			exprs_intern(compiler, &counts,
				     aggregate_call(compiler, call->span, aggregate_of_fold(FOLD_COUNT), call->args[0],
						    call->args[1]));
	}
	for (size_t i = 0; i < sums.count; i++)
		exprs_add(compiler, &counts, sums.items[i]);
	return counts;
}

/* The operator that computes the root's columns, if it is right above a grouping; else NULL. */
static struct op *find_outputs(struct op *root, struct op **groups)
{
	struct op *outputs = op_input(root, 0);

	while (is_added(outputs->node) || is_limit(outputs->node))
		outputs = op_input(outputs, 0);
	if (outputs->node->kind != NODE_MAP || outputs->node->input_count > 1)
		return NULL;
	*groups = op_input(outputs, 0);
	return is_grouping((*groups)->node) ? outputs : NULL;
}

/* Adds the look-ups that an expression makes from a group's keys. They were keys themselves, at some place. */
static void add_late_keys(struct conversion *conversion, const struct op *groups, const struct expr *expr)
{
	struct compiler *compiler = &conversion->compiler;
	struct exprs *keys = &counterpart_of(conversion, groups)->keys;

	if (!expr || !expr_holds(expr, EXPR_LOOKUP))
		return;
	if (!expr_is_lookup(expr)) {
		for (size_t i = 0; i < expr->count; i++)
			add_late_keys(conversion, groups, expr->args[i]);
		return;
	}

	const struct expr *key = expr_fill(compiler, expr, groups->node->row.items);
	size_t last = keys->count;

	if (exprs_intern(compiler, keys, key) < last)
		return;

	size_t place = conversion_guess(conversion, last + 2);

	if (place > last) { /* it was not a key after all */
		keys->count--;
		return;
	}
	/* The signature could not tell it from another key of its type. */
	for (size_t i = 0; i < groups->node->grouping.key_count; i++)
		conversion_check(conversion, groups->node->row.items[i]->type != key->type);
	memmove(keys->items + place + 1, keys->items + place, (last - place) * sizeof(const struct expr *));
	keys->items[place] = key;
}

size_t old_root_guess(struct conversion *conversion)
{
	struct compiler *compiler = &conversion->compiler;
	const struct error_basis *basis = &conversion->scheduler->circuit->error_basis;
	size_t hidden = basis->counts + basis->sums + basis->shares;
	struct op *groups = NULL, *outputs = find_outputs(scheduler_root(conversion->scheduler), &groups);

	conversion->wraps = conversion_guess(conversion, MOST_WRAPS + 1);
	if (!outputs && !conversion->wraps && !hidden)
		conversion->estimates = old_root_hidden(conversion);
	else if (!conversion->wraps && !hidden && conversion_guess(conversion, 2))
		conversion->estimates = estimates_of(compiler, &groups->node->grouping);
	for_each_op(conversion->scheduler, op) {
		const struct grouping *grouping = &op->node->grouping;
		struct counterpart *own = counterpart_of(conversion, op);

		own->keys = exprs_copy(compiler,
				       &(struct exprs){ .items = op->node->row.items, .count = grouping->key_count });
		for (size_t i = 0; outputs && op == groups && i < basis->first; i++)
			add_late_keys(conversion, op, outputs->node->exprs.items[i]);
		if (outputs && op == groups && (conversion->wraps || conversion->estimates.count)) {
			for (size_t i = 0; i < basis->first; i++)
				add_calls(compiler, grouping, outputs->node->exprs.items[i], &own->calls);
			for (size_t i = 0; i < conversion->estimates.count; i++)
				exprs_intern(compiler, &own->calls, conversion->estimates.items[i]);
			add_calls(compiler, grouping, outputs->node->filter, &own->calls);
		} else {
			for (size_t i = 0; i < grouping->measure_count; i++)
				if (!aggregate_is_variance(grouping->measures[i].call))
					exprs_add(compiler, &own->calls, grouping->measures[i].call);
		}
		for (size_t i = 0; i < own->calls.count; i++)
			if (old_fold_find(&own->folds, own->calls.items[i]) == NO_COLUMN)
				exprs_add(compiler, &own->folds, own->calls.items[i]);
	}
	return basis->first + (conversion->wraps ? 0 : hidden);
}

/* Only their types matter. */
struct exprs old_root_hidden(struct conversion *conversion)
{
	struct exprs hidden = { 0 };

	for (size_t count = conversion_guess(conversion, MOST_HIDDEN + 1); count; count--)
		exprs_add(&conversion->compiler, &hidden,
			  expr_constant(&conversion->compiler, (struct span){ 0 },
					value_integer(conversion_guess(conversion, 2) ? TYPE_FLOAT : TYPE_INT, 0)));
	return hidden;
}
