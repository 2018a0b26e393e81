/* A synopsis as a source: kept as the query runs, or read from the store. */
#include "cql/plan/resolve/synopsis.h"
#include "cql/plan/circuit/build_sources.h"

/* Rows of a synopsis's keys, and an amount. */
static struct node *build_amounts(struct from *from, const struct synopsis *synopsis)
{
	struct compiler *compiler = from->compiler;
	const struct source *base = &synopsis->base;
	const struct expr *weight = synopsis->weight;
	struct exprs row = exprs_copy(compiler, &synopsis->keys);

	if (!source_type_of(base)->gives_partial_rows) {
		exprs_add(compiler, &row,
			  weight ? weight : expr_constant(compiler, base->span, value_integer(TYPE_INT, 1)));

		struct node *rows = from_build_rows(from, base, &(struct source_needs){ .values = row }, &row);

		if (rows->kind == NODE_SAMPLE && weight)
			exprs_add(compiler, &rows->exprs, expr_over(compiler, &row, weight));
		return rows;
	}

	exprs_add(compiler, &row,
		  aggregate_call(compiler, base->span, aggregate_named(weight ? "SUM" : "COUNT"), weight, NULL));
	return source_type_of(base)->build_for_synopsis(from, base, &row);
}

static struct node *maintain_entries(struct from *from, const struct source *source)
{
	struct node *kept = node_add(from->builder, NODE_SYNOPSIS, build_amounts(from, source->synopsis));
	int64_t pane = source->window.pane;

	kept->synopsis = source->synopsis;
	kept->row = synopsis_entry(from->compiler, source->synopsis);
	kept->window.pane = pane;
	kept->schedule = (struct schedule){ .slides = { pane }, .count = pane != 0 };
	kept->cumulative = !pane;
	kept->append_only = pane;
	return kept;
}

/* The stored entries, each with its error after it. */
static struct node *read_stored_entries(struct from *from, const struct source *source)
{
	struct compiler *compiler = from->compiler;
	const struct schema *schema = source->synopsis->stored;
	struct exprs entry = synopsis_entry(compiler, source->synopsis);
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);
	size_t first = schema->first_stored;
	bool alike = schema->count == first + entry.count + STORED_EXTRAS;

	for (size_t i = 0; i < schema->count; i++) {
		from->builder->context->inputs[source->input].wanted[i] = true;
		exprs_add(compiler, &node->row,
			  expr_make(compiler, (struct expr){ .kind = EXPR_CONSTANT,
							     .type = schema->columns[i].type,
							     .span = source->span }));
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
	node->append_only = true;
	return node_map(from->builder, node, NULL, &entry);
}

static struct node *build_synopsis(struct from *from, const struct source *source, struct source_needs *needs)
{
	struct compiler *compiler = from->compiler;
	const struct synopsis *synopsis = source->synopsis;
	int64_t pane = source->window.pane;

	if (from_counts_rows(from, source))
		compiler_refuse(compiler, source->span,
				"a synopsis has no rows for OUTPUT EVERY to count; give it a duration");

	struct node *kept = synopsis->stored ? read_stored_entries(from, source) : maintain_entries(from, source);
	struct node *expanded = from_add_estimator(from->builder, NODE_SYNOPSIS_ROWS, kept, source);

	expanded->synopsis = synopsis;
	expanded->stored_error = synopsis->stored ? kept->row.count : 0;
	expanded->cumulative = !pane;
	expanded->row.count = synopsis->listed ? source->count : synopsis->keys.count;
	for (size_t i = 0; i < expanded->row.count; i++)
		expanded->row.items[i] =
			expr_column(compiler, source->span,
				    &source->columns[synopsis->listed ? i : synopsis->keys.items[i]->column->place]);
	*(synopsis->stored ? &expanded->exprs : &kept->exprs) = from_summands(from, &expanded->row);
	return node_map(from->builder, expanded, exprs_all(compiler, &needs->filters), &needs->values);
}

const struct source_type synopsis_source = { .build = build_synopsis, .can_total = from_can_total };
