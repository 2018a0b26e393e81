#include "cql/plan/sources/stored_merge.h"

#include "cql/plan/circuit/error_basis.h"
#include "cql/plan/sources/stored_search.h"

/* How an aggregate takes in a column that is its whole argument. */
static enum merge_kind kind_of(const struct expr *call)
{
	const struct aggregate *aggregate = call->aggregate;
	const struct expr *value = call->args[0];

	if (value->kind != EXPR_COLUMN || (value->type != TYPE_INT && value->type != TYPE_TIME) || call->distinct)
		return MERGE_KEY;
	switch (aggregate->fold) {
	case FOLD_SUM:
		return value->type == TYPE_INT ? MERGE_SUM : MERGE_KEY;
	case FOLD_MIN:
		return MERGE_MIN;
	case FOLD_MAX:
		return MERGE_MAX;
	case FOLD_OR:
		return MERGE_OR;
	default:
		return MERGE_KEY;
	}
}

/* Whether its answer could change if one row stood for several that it takes in as `kind` says. */
static bool counts_rows(const struct expr *call, enum merge_kind kind)
{
	enum fold_kind fold = call->aggregate->fold;

	if (fold == FOLD_MIN || fold == FOLD_MAX || fold == FOLD_OR)
		return false;
	return kind != MERGE_SUM || call->aggregate != aggregate_of_fold(FOLD_SUM);
}

/* Only exact rows are merged, and error bounds have aggregates that leave those out. */
static bool skips_exact_rows(struct compiler *compiler, const struct source *source, const struct expr *call)
{
	struct exprs conditions = { 0 };

	conjuncts_add(compiler, &conditions, call->args[1]);
	return exprs_find(&conditions, stored_row_is_inexact(compiler, source)) < conditions.count;
}

/* A column that two aggregates take in differently is a key. */
static void add_aggregate(struct row_merge *merge, bool *keys, const struct expr *call)
{
	enum merge_kind kind = kind_of(call);

	expr_mark_columns(kind == MERGE_KEY ? call : call->args[1], keys);
	if (kind == MERGE_KEY)
		return;

	size_t place = call->args[0]->column->place;

	keys[place] |= merge->kinds[place] != MERGE_KEY && merge->kinds[place] != kind;
	merge->kinds[place] = kind;
}

struct row_merge stored_merge_plan(const struct from *from, const struct source *source,
				   const struct source_needs *needs)
{
	struct compiler *compiler = from->compiler;
	const struct schema *schema = source->stored;
	const struct exprs *calls = &from->request->aggregates;
	struct row_merge merge = { .kinds = arena_new(compiler->arena, enum merge_kind, source->count),
				   .period = source->window.pane };
	bool *keys = arena_new(compiler->arena, bool, source->count);
	size_t extras = source->count - STORED_EXTRAS;

	exprs_mark_columns(&from->request->exprs, keys);
	exprs_mark_columns(&from->subquery_filters, keys);
	exprs_mark_columns(&needs->filters_after_join, keys);
	for (size_t i = 0; i < needs->filters.count; i++)
		if (!stored_search_is_time_bound(schema, needs->filters.items[i]))
			expr_mark_columns(needs->filters.items[i], keys);
	for (size_t i = 0; i < calls->count; i++)
		if (!skips_exact_rows(compiler, source, calls->items[i]))
			add_aggregate(&merge, keys, calls->items[i]);
	for (size_t i = 0; i < source->count; i++) {
		if (i >= schema->first_stored && i < extras && !keys[i])
			continue;
		keys[i] |= merge.kinds[i] != MERGE_KEY;
		merge.kinds[i] = MERGE_KEY;
	}
	for (size_t i = 0; i < calls->count; i++) {
		const struct expr *call = calls->items[i];

		if (!skips_exact_rows(compiler, source, call))
			merge.counts |= counts_rows(call, kind_of(call) ? merge.kinds[call->args[0]->column->place]
									: MERGE_KEY);
	}
	merge.across_answers = !keys[source->time] && !keys[extras + STORED_START] && !keys[extras + STORED_END] &&
			       (source->window_kind == WINDOW_NONE || merge.period);
	merge.kinds += schema->first_stored;
	return merge;
}
