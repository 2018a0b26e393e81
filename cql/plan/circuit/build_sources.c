/* Builds the nodes for one source of a FROM: as narrow as it can be, sampled, and under its window. */
#include "cql/plan/circuit/build_sources.h"

#include "cql/plan/circuit/pushdown.h"
#include "cql/plan/resolve/synopsis.h"

bool from_counts(const struct from *from, const struct source *source)
{
	return from->builder->counts_every &&
	       (source->window_kind == WINDOW_ROWS || (from->builder->counts_any && !source->traits.fixed));
}

/* Packets are merged by the kernel whenever their order does not matter; another stream only for a sliding aggregate.
 */
bool from_merges(const struct from *from, const struct source *source)
{
	if (from->demand->singly || source->window_kind == WINDOW_ROWS || from_counts(from, source) || source->synopsis)
		return false;
	return source->kind == SOURCE_PACKETS ||
	       (from->demand->grouping && from->select->source_count == 1 && source->window_kind == WINDOW_RANGE);
}

static struct exprs merged_row(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct exprs row = exprs_copy(from->compiler, &share->values);

	exprs_add(from->compiler, &row, merged_rows(from->compiler, source));
	for (size_t i = 0; i < share->merged.count; i++)
		exprs_add(from->compiler, &row, share->merged.items[i]);
	return row;
}

static struct node *add_window(struct builder *builder, struct node *node, const struct source *source)
{
	if (source->window_kind != WINDOW_RANGE)
		return node;
	node = node_add(builder, NODE_WINDOW, node);
	node->window = source->window;
	node->cadence = source->traits.cadence;
	node->grows = false;
	return node;
}

static struct node *build_packets(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	struct circuit *circuit = from->builder->circuit;
	const struct expr *const *definitions = source->definitions.items, *own = exprs_all(compiler, &share->before);
	struct simple simple = { .aggregated = from_merges(from, source), .limit = -1, .sample = source->sample };
	struct exprs row = simple.aggregated ? merged_row(from, source, share) : share->values;
	int64_t pane = source->window.pane ? source->window.pane : circuit->timed ? circuit->grain : 0;

	simple.where = expr_both(compiler, source->filter, own ? expr_substitute(compiler, own, definitions) : NULL);
	for (size_t i = 0; i < row.count; i++) {
		bool rows = simple.aggregated && i == share->values.count;

		exprs_add(compiler, &simple.outputs,
			  rows ? aggregate_call(compiler, source->span, aggregate_named("COUNT"), NULL, NULL)
			       : expr_substitute(compiler, row.items[i], definitions));
		if (simple.aggregated && i < share->values.count)
			exprs_intern(compiler, &simple.groups, simple.outputs.items[i]);
	}
	if (simple.aggregated)
		simple.window = (struct window){ pane, pane, pane };

	struct node *leaf = node_leaf(from->builder, &simple, circuit->timed && !simple.aggregated);

	leaf->row = row;
	leaf->weight = simple.aggregated ? share->values.count + 1 : 0;
	if (simple.aggregated && from->demand->grouping && from->builder->names->live && !source->left &&
	    !from->demand->other) {
		struct node *other = node_add(from->builder, NODE_LEAF, NULL);

		*other = *leaf;
		other->other = true;
		from->demand->other = add_window(from->builder, other, source);
	}
	return leaf;
}

static void mark_wanted(const struct expr *expr, bool *wanted)
{
	if (expr->kind == EXPR_COLUMN)
		wanted[expr->column->place] = true;
	for (size_t i = 0; i < expr->count && !(expr->kind == EXPR_AGGREGATE && i == 2); i++)
		mark_wanted(expr->args[i], wanted);
}

static void mark_all_wanted(const struct exprs *exprs, bool *wanted)
{
	for (size_t i = 0; i < exprs->count; i++)
		mark_wanted(exprs->items[i], wanted);
}

static struct exprs columns_of(struct compiler *compiler, const struct source *source)
{
	struct exprs columns = { 0 };

	for (size_t i = 0; i < source->count; i++)
		exprs_add(compiler, &columns, expr_column(compiler, source->span, &source->columns[i]));
	return columns;
}

/* A change log is read whole, so that a row that leaves is known from the others. */
struct node *from_build_input(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct input *input = &from->builder->names->inputs[source->input];
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);

	node->source = source->input;
	node->row = columns_of(from->compiler, source);
	node->grows = source->traits.grows || source->window_kind != WINDOW_NONE;
	node->fixed = source->traits.fixed;
	for (size_t i = 0; input->schema->change_log && i < input->schema->count; i++)
		input->wanted[i] = true;
	mark_all_wanted(&share->values, input->wanted);
	mark_all_wanted(&share->merged, input->wanted);
	mark_all_wanted(&share->before, input->wanted);
	return node;
}

/* Takes from `before` the conditions that the subquery can apply itself. */
static struct node *build_subquery(struct from *from, const struct source *source, struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	bool *wanted = arena_new(compiler->arena, bool, source->count + 1);
	struct exprs columns = columns_of(compiler, source), rest = { 0 };
	struct request_for_rows request = { wanted,
					    .singly = from->demand->singly || source->window_kind == WINDOW_ROWS ||
						      from_counts(from, source),
					    .as_stream = source->as_stream };

	for (size_t i = 0; i < share->before.count; i++) {
		mark_wanted(share->before.items[i], wanted);
		if (source->count > source->body->count && wanted[source->body->count])
			exprs_add(compiler, &rest, share->before.items[i]);
		else
			exprs_add(compiler, &request.filters, expr_over(compiler, &columns, share->before.items[i]));
	}
	share->before = rest;
	mark_all_wanted(&share->values, wanted);
	mark_all_wanted(&share->merged, wanted);

	bool dated = source->count > source->body->count && wanted[source->body->count];

	from->builder->circuit->needs_time |= dated;

	struct node *node = build_body(from->builder, source->body, request);

	node->undated = !dated;
	for (size_t i = 0; i < node->row.count; i++)
		node->row.items[i] = i < columns.count ? columns.items[i]
						       : expr_constant(compiler, source->span, (struct value){ 0 });
	return node;
}

static struct node *add_estimator(struct builder *builder, enum node_kind kind, struct node *input,
				  const struct source *source)
{
	struct node *node = node_add(builder, kind, input);

	node->source = builder->circuit->estimator_count++;
	node->window.pane = source->window.pane;
	return node;
}

/* `other` rows are listed as they were stored. Anything else leaves them out, and an aggregate has its own made of
 * them. */
static struct node *build_stored(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	struct input *input = &from->builder->names->inputs[source->input];
	const struct expr *quality =
		expr_column(compiler, source->span, &source->columns[source->count - STORED_EXTRAS + STORED_QUALITY]);
	const struct expr *is_other = FUNCTION_CALL(compiler, source->span, "=", quality,
						    expr_constant(compiler, source->span, value_text("other", 5)));
	bool alone = from->select->source_count == 1, measured = false;

	for (size_t i = 0; i < source->count; i++)
		measured |= source->stored->columns[i].measure;
	for (size_t i = 0; measured && i < from->demand->aggregates.count; i++) {
		const struct aggregate *aggregate = from->demand->aggregates.items[i]->aggregate;

		input->summed |= aggregate->fold == FOLD_SUM && !aggregate->mean;
	}
	input->pane = source->window.pane;
	pushdown_input(compiler, input, &share->before);
	input->wanted[source->time] = input->wanted[quality->column->place] =
		input->wanted[source->count - STORED_EXTRAS + STORED_ERROR] = true;
	if (alone && measured && from->demand->grouping && source->window_kind != WINDOW_ROWS &&
	    !sample_is_asked(&source->sample))
		from->demand->other =
			add_window(from->builder,
				   node_map(from->builder, from_build_input(from, source, share),
					    expr_both(compiler, is_other, exprs_all(compiler, &share->before)), NULL),
				   source);
	return node_map(from->builder, from_build_input(from, source, share),
			alone && source->sample.listed && from->demand->singly && source->window_kind == WINDOW_NONE
				? NULL
				: FUNCTION_CALL(compiler, source->span, "NOT", is_other),
			NULL);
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

/* What will be summed of such rows. Whatever thins them gauges it first, as a bound must allow for what is left out. */
static struct exprs summands_of(const struct from *from, const struct exprs *row)
{
	struct exprs summands = { 0 };

	for (size_t i = 0; i < from->demand->aggregates.count; i++) {
		const struct expr *call = from->demand->aggregates.items[i];

		if (call->aggregate->fold == FOLD_SUM && can_compute(row, call->args[0]))
			exprs_intern(from->compiler, &summands, expr_over(from->compiler, row, call->args[0]));
	}
	return summands;
}

static struct node *add_sample(struct from *from, struct node *node, const struct source *source)
{
	if (!sample_is_asked(&source->sample))
		return node;
	node = add_estimator(from->builder, NODE_SAMPLE, node, source);
	node->sample = source->sample;
	node->exprs = summands_of(from, &node->row);
	return node;
}

/* The rows of a stream or subquery that meet their own conditions, as `row` has them, or whole. */
static struct node *build_rows(struct from *from, const struct source *source, struct share_of_from *share,
			       const struct exprs *row)
{
	struct node *node = source->stored                 ? build_stored(from, source, share)
			    : source->kind == SOURCE_INPUT ? from_build_input(from, source, share)
							   : build_subquery(from, source, share);

	return add_sample(from, node_map(from->builder, node, exprs_all(from->compiler, &share->before), row), source);
}

/* Rows of a synopsis's keys, and an amount. */
static struct node *build_amounts(struct from *from, const struct synopsis *synopsis)
{
	struct compiler *compiler = from->compiler;
	const struct source *base = &synopsis->base;
	const struct expr *weight = synopsis->weight;
	struct exprs row = exprs_copy(compiler, &synopsis->keys);

	if (base->kind != SOURCE_PACKETS) {
		exprs_add(compiler, &row,
			  weight ? weight : expr_constant(compiler, base->span, value_integer(TYPE_INT, 1)));

		struct node *rows = build_rows(from, base, &(struct share_of_from){ .values = row }, &row);

		if (rows->kind == NODE_SAMPLE && weight)
			exprs_add(compiler, &rows->exprs, expr_over(compiler, &row, weight));
		return rows;
	}

	struct simple simple = {
		.where = base->filter, .aggregated = true, .limit = -1, .sample = base->sample, .unmerged = true
	};

	exprs_add(compiler, &row,
		  aggregate_call(compiler, base->span, aggregate_named(weight ? "SUM" : "COUNT"), weight, NULL));
	for (size_t i = 0; i < row.count; i++) {
		exprs_add(compiler, &simple.outputs, expr_substitute(compiler, row.items[i], base->definitions.items));
		if (i < synopsis->keys.count)
			exprs_intern(compiler, &simple.groups, simple.outputs.items[i]);
	}
	return node_leaf(from->builder, &simple, from->builder->circuit->timed);
}

static struct node *keep_entries(struct from *from, const struct source *source)
{
	struct node *kept = node_add(from->builder, NODE_SYNOPSIS, build_amounts(from, source->synopsis));
	int64_t pane = source->window.pane;

	kept->synopsis = source->synopsis;
	kept->row = synopsis_entry(from->compiler, source->synopsis);
	kept->window.pane = pane;
	kept->cadence = (struct cadence){ { pane }, pane != 0 };
	kept->kept = !pane;
	kept->grows = pane;
	return kept;
}

/* The stored entries, each with its error after it. */
static struct node *recall_entries(struct from *from, const struct source *source)
{
	struct compiler *compiler = from->compiler;
	const struct schema *schema = source->synopsis->recalled;
	struct exprs entry = synopsis_entry(compiler, source->synopsis);
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);
	size_t first = schema->first_stored;
	bool alike = schema->count == first + entry.count + STORED_EXTRAS;

	for (size_t i = 0; i < schema->count; i++) {
		from->builder->names->inputs[source->input].wanted[i] = true;
		exprs_add(compiler, &node->row,
			  expr_make(compiler,
				    (struct expr){ EXPR_CONSTANT, schema->columns[i].type, .span = source->span }));
	}
	for (size_t i = 0; alike && i < entry.count; i++) {
		alike = schema->columns[first + i].type == entry.items[i]->type;
		entry.items[i] = expr_input(compiler, first + i, entry.items[i]);
	}
	if (!alike)
		compiler_refuse(compiler, source->span, "the stored answers of %s are not this synopsis's entries",
				schema->name);
	exprs_add(
		compiler, &entry,
		expr_input(compiler, schema->count - STORED_EXTRAS + STORED_ERROR, node->row.items[schema->count - 1]));
	node->source = source->input;
	node->grows = true;
	return node_map(from->builder, node, NULL, &entry);
}

static struct node *build_synopsis(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	const struct synopsis *synopsis = source->synopsis;
	int64_t pane = source->window.pane;

	if (from_counts(from, source))
		compiler_refuse(compiler, source->span,
				"a synopsis has no rows for OUTPUT EVERY to count; give it a duration");

	struct node *kept = synopsis->recalled ? recall_entries(from, source) : keep_entries(from, source);
	struct node *spread = add_estimator(from->builder, NODE_SPREAD, kept, source);

	spread->synopsis = synopsis;
	spread->weight = synopsis->recalled ? kept->row.count : 0;
	spread->kept = !pane;
	spread->row.count = synopsis->listed ? source->count : synopsis->keys.count;
	for (size_t i = 0; i < spread->row.count; i++)
		spread->row.items[i] =
			expr_column(compiler, source->span,
				    &source->columns[synopsis->listed ? i : synopsis->keys.items[i]->column->place]);
	*(synopsis->recalled ? &spread->exprs : &kept->exprs) = summands_of(from, &spread->row);
	return node_map(from->builder, spread, exprs_all(compiler, &share->before), &share->values);
}

struct node *from_build_source(struct from *from, const struct source *source, struct share_of_from *share)
{
	struct builder *builder = from->builder;
	bool merging = from_merges(from, source), counted = from_counts(from, source);
	int64_t every = builder->counts_every;
	struct node *node;

	if (sample_is_asked(&source->sample) && !source->sample.listed &&
	    (counted || from->demand->singly || source->window_kind == WINDOW_ROWS))
		compiler_refuse(from->compiler, source->span,
				"ROWS counts each row as it comes, so an aggregate over it takes no SAMPLE; use a "
				"window of time");
	if (source->kind == SOURCE_PACKETS) {
		node = build_packets(from, source, share);
	} else if (source->synopsis) {
		node = build_synopsis(from, source, share);
	} else {
		node = build_rows(from, source, share, merging ? NULL : &share->values);
		counted &= builder->counts_every != 0;
	}
	if (merging && source->kind != SOURCE_PACKETS) {
		struct exprs row = merged_row(from, source, share);
		struct exprs calls = { row.items + share->values.count, row.count - share->values.count };

		node = node_group(builder, node, &share->values, &calls, &(struct traits){ .grows = true });
		node->grouping.merges = node->grows = true;
		node->grouping.gauges = (builder->names->live || builder->names->estimates) && estimate_is_raw(source);
		node->cadence = (struct cadence){ { source->window.pane }, 1 };
	}
	if (counted) {
		node = node_add(builder, NODE_COUNT, node);
		node->count = every;
		builder->counts_every = 0;
	}
	if (source->window_kind != WINDOW_ROWS)
		return add_window(builder, node, source);
	node = node_add(builder, NODE_ROWS, node);
	node->count = source->rows;
	node->grows = false;
	for (size_t i = 0; i < source->partitions.count; i++)
		exprs_add(from->compiler, &node->exprs,
			  expr_over(from->compiler, &node->row, source->partitions.items[i]));
	return node;
}
