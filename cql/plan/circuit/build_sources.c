/* Builds what every source of a FROM needs: as few rows and columns as will do, its sample, and its window. */
#include "cql/plan/circuit/build_sources.h"

bool from_counts_rows(const struct from *from, const struct source *source)
{
	return from->builder->counts_every &&
	       (source->window_kind == WINDOW_ROWS || (from->builder->counts_any && !source->traits.constant));
}

/* A source that gives partial rows does so whenever their order does not matter. Other rows are merged only where that
 * keeps them out of a window's memory. */
bool from_merges_rows(const struct from *from, const struct source *source)
{
	const struct select *select = from->select;
	bool aggregated_at_once = source->window.range == source->window.slide && !select->fill &&
				  !select->counts_empty && !from->subquery_filters.count;

	if (from->request->one_by_one || source->window_kind == WINDOW_ROWS || from_counts_rows(from, source) ||
	    source->synopsis)
		return false;
	return source_type_of(source)->gives_partial_rows ||
	       (from->request->grouping && select->source_count == 1 && source->window_kind == WINDOW_RANGE &&
		!aggregated_at_once);
}

/* A FLOAT sum is exact only until it is rounded to a value, so it cannot be a partial total. */
bool from_can_total(struct compiler *compiler, const struct source *source, const struct expr *call)
{
	(void)compiler, (void)source;
	return call->aggregate->fold != FOLD_SUM || call->args[0]->type != TYPE_FLOAT;
}

struct exprs from_partial_row(struct from *from, const struct source *source, const struct source_needs *needs)
{
	struct exprs row = exprs_copy(from->compiler, &needs->values);

	exprs_add(from->compiler, &row, merged_rows(from->compiler, source));
	for (size_t i = 0; i < needs->merged.count; i++)
		exprs_add(from->compiler, &row, needs->merged.items[i]);
	return row;
}

struct node *from_merge_rows(struct from *from, const struct source *source, const struct source_needs *needs,
			     struct node *rows, int64_t pane)
{
	struct exprs row = from_partial_row(from, source, needs);
	struct exprs calls = { .items = row.items + needs->values.count, .count = row.count - needs->values.count };

	return node_partial_aggregate(from->builder, from->select, rows, &needs->values, &calls, pane);
}

struct node *from_add_window(struct builder *builder, struct node *node, const struct source *source)
{
	if (source->window_kind != WINDOW_RANGE)
		return node;
	node = node_add(builder, NODE_WINDOW, node);
	node->window = source->window;
	node->schedule = source->traits.schedule;
	node->append_only = false;
	return node;
}

void expr_mark_columns(const struct expr *expr, bool *wanted)
{
	if (expr->kind == EXPR_COLUMN)
		wanted[expr->column->place] = true;
	for (size_t i = 0; i < expr->count && !(expr->kind == EXPR_AGGREGATE && i == 2); i++)
		expr_mark_columns(expr->args[i], wanted);
}

void exprs_mark_columns(const struct exprs *exprs, bool *wanted)
{
	for (size_t i = 0; i < exprs->count; i++)
		expr_mark_columns(exprs->items[i], wanted);
}

struct exprs source_columns(struct compiler *compiler, const struct source *source)
{
	struct exprs columns = { 0 };

	for (size_t i = 0; i < source->count; i++)
		exprs_add(compiler, &columns, expr_column(compiler, source->span, &source->columns[i]));
	return columns;
}

struct node *from_add_estimator(struct builder *builder, enum node_kind kind, struct node *input,
				const struct source *source)
{
	struct node *node = node_add(builder, kind, input);

	node->source = builder->circuit->estimator_count++;
	node->window.pane = source->window.pane;
	return node;
}

static bool can_compute(const struct exprs *row, const struct expr *expr)
{
	if (exprs_find(row, expr) < row->count)
		return true;
	for (size_t i = 0; i < expr->count; i++)
		if (!can_compute(row, expr->args[i]))
			return false;
	return expr->kind == EXPR_CALL || expr->kind == EXPR_CONSTANT;
}

struct exprs from_summands(const struct from *from, const struct exprs *row)
{
	struct exprs summands = { 0 };

	for (size_t i = 0; i < from->request->aggregates.count; i++) {
		const struct expr *call = from->request->aggregates.items[i];

		if (call->aggregate->fold == FOLD_SUM && can_compute(row, call->args[0]))
			exprs_intern(from->compiler, &summands, expr_over(from->compiler, row, call->args[0]));
	}
	return summands;
}

static struct node *add_sample(struct from *from, struct node *node, const struct source *source)
{
	if (!sample_is_asked(&source->sample))
		return node;
	node = from_add_estimator(from->builder, NODE_SAMPLE, node, source);
	node->sample = source->sample;
	node->exprs = from_summands(from, &node->row);
	return node;
}

struct node *from_build_rows(struct from *from, const struct source *source, struct source_needs *needs,
			     const struct exprs *row)
{
	struct node *node = source_type_of(source)->read_rows(from, source, needs);

	return add_sample(from, node_map(from->builder, node, exprs_all(from->compiler, &needs->filters), row), source);
}

struct node *from_build_any(struct from *from, const struct source *source, struct source_needs *needs)
{
	const struct query_context *context = from->builder->context;

	if (!from_merges_rows(from, source))
		return from_build_rows(from, source, needs, &needs->values);

	struct node *node =
		from_merge_rows(from, source, needs, from_build_rows(from, source, needs, NULL), source->window.pane);

	node->grouping.tracks_max = (context->live || context->estimates) && source_is_unaggregated(source);
	return node;
}

struct node *from_build_source(struct from *from, const struct source *source, struct source_needs *needs)
{
	struct builder *builder = from->builder;
	bool merging = from_merges_rows(from, source), counted = from_counts_rows(from, source);
	/* The input rows of a query over a time window's answers are those answers, and not the rows behind them. */
	bool of_answers =
		counted && source->body && source->body->traits.range && !source->body->traits.has_rows_window;
	int64_t every = builder->counts_every;
	struct node *node;

	if (sample_is_asked(&source->sample) && !source->sample.listed &&
	    (counted || from->request->one_by_one || source->window_kind == WINDOW_ROWS))
		compiler_refuse(from->compiler, source->span,
				"ROWS counts each row as it comes, so an aggregate over it takes no SAMPLE; use a "
				"window of time");
	if (of_answers)
		builder->counts_every = 0;
	node = source_type_of(source)->build(from, source, needs);
	if (of_answers || (counted && builder->counts_every)) { /* unless a subquery counts them already */
		node = node_add(builder, NODE_COUNT, node);
		node->count = every;
		builder->counts_every = 0;
	}
	if (source->window_kind == WINDOW_RANGE) {
		node = from_add_window(builder, node, source);
		node->partial_rows = merging;
		node->key_count = needs->values.count;
	}
	if (source->window_kind != WINDOW_ROWS)
		return node;
	node = node_add(builder, NODE_ROWS, node);
	node->count = source->rows;
	node->append_only = false;
	for (size_t i = 0; i < source->partitions.count; i++)
		exprs_add(from->compiler, &node->exprs,
			  expr_over(from->compiler, &node->row, source->partitions.items[i]));
	return node;
}
