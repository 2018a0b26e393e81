/* A stream, a table or a stored query from outside, as a source. */
#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/sources/stored_merge.h"
#include "cql/plan/sources/stored_search.h"

size_t input_use(struct compiler *compiler, struct query_context *context, const struct schema *schema, bool declared)
{
	size_t place = 0;

	while (place < context->input_count && context->inputs[place].schema != schema)
		place++;
	if (place == context->input_count)
		arena_append(compiler->arena, context->inputs, context->input_count,
			     { .schema = schema,
			       .wanted = arena_new(compiler->arena, bool, schema->count),
			       .declared = declared,
			       .from = INT64_MIN,
			       .to = INT64_MAX });
	if (!context->inputs[place].uses++ && schema->table && !schema->change_log) {
		context->inputs[place].table = arena_new(compiler->arena, struct table_use, 1);
		context->inputs[place].table->indexed = arena_new(compiler->arena, bool, schema->count);
	}
	context->estimates |= schema->stored;
	return place;
}

void input_resolve(struct scope *scope, struct source *source, const struct schema *schema, bool declared)
{
	struct compiler *compiler = scope->compiler;

	source->input = input_use(compiler, scope->context, schema, declared);
	source->stored = schema->stored ? schema : NULL;
	for (size_t i = schema->change_log ? 2 : 0; i < schema->count; i++)
		source_add_column(compiler, source, schema->columns[i].name, schema->columns[i].type,
				  schema->columns[i].unit);
	source->kind = SOURCE_INPUT;
	source->time = schema->table ? source->count : schema_time(schema);
	source->traits = (struct traits){ .unbounded = !schema->table || schema->change_log,
					  .append_only = !schema->change_log,
					  .constant = schema->table && !schema->change_log };
}

/* All of a change log's columns are read, so that a row that is deleted can be told from the others. */
struct node *from_build_input(struct from *from, const struct source *source, const struct source_needs *needs)
{
	struct input *input = &from->builder->context->inputs[source->input];
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);

	node->source = source->input;
	node->row = source_columns(from->compiler, source);
	node->append_only = source->traits.append_only || source->window_kind != WINDOW_NONE;
	node->constant = source->traits.constant;
	for (size_t i = 0; input->schema->change_log && i < input->schema->count; i++)
		input->wanted[i] = true;
	exprs_mark_columns(&needs->values, input->wanted);
	exprs_mark_columns(&needs->merged, input->wanted);
	exprs_mark_columns(&needs->filters, input->wanted);
	return node;
}

/* A query that lists stored rows shows their `other` rows too. Any other query leaves those out, and an aggregate adds
 * them up into its own `other` row. */
static struct node *build_stored(struct from *from, const struct source *source, const struct source_needs *needs)
{
	struct compiler *compiler = from->compiler;
	struct input *input = &from->builder->context->inputs[source->input];
	const struct expr *quality =
		expr_column(compiler, source->span, &source->columns[source->count - STORED_EXTRAS + STORED_QUALITY]);
	const struct expr *is_other = FUNCTION_CALL(compiler, source->span, "=", quality,
						    expr_constant(compiler, source->span, value_text("other", 5)));
	bool alone = from->select->source_count == 1, measured = false;

	for (size_t i = 0; i < source->count; i++)
		measured |= source->stored->columns[i].measure;
	for (size_t i = 0; measured && i < from->request->aggregates.count; i++) {
		const struct aggregate *aggregate = from->request->aggregates.items[i]->aggregate;

		input->summed |= aggregate->fold == FOLD_SUM && !aggregate->mean;
	}
	input->pane = source->window.pane;
	stored_search_build(compiler, input, &needs->filters);
	/* Rows that have a time of their own each tell what time the answer covers. */
	if (alone && input->uses == 1 && source->time < source->stored->first_stored && from->request->grouping &&
	    !from->request->one_by_one && source->window_kind != WINDOW_ROWS && !from_counts_rows(from, source) &&
	    !sample_is_asked(&source->sample) && !source->synopsis)
		input->merge = stored_merge_plan(from, source, needs);
	input->wanted[source->time] = input->wanted[quality->column->place] =
		input->wanted[source->count - STORED_EXTRAS + STORED_ERROR] = true;
	if (alone && measured && from->request->grouping && source->window_kind != WINDOW_ROWS &&
	    !sample_is_asked(&source->sample))
		from->request->other = from_add_window(
			from->builder,
			node_map(from->builder, from_build_input(from, source, needs),
				 expr_both(compiler, is_other, exprs_all(compiler, &needs->filters)), NULL),
			source);
	return node_map(from->builder, from_build_input(from, source, needs),
			alone && source->sample.listed && from->request->one_by_one &&
					source->window_kind == WINDOW_NONE
				? NULL
				: FUNCTION_CALL(compiler, source->span, "NOT", is_other),
			NULL);
}

static struct node *read_rows(struct from *from, const struct source *source, struct source_needs *needs)
{
	return source->stored ? build_stored(from, source, needs) : from_build_input(from, source, needs);
}

const struct source_type input_source = { .read_rows = read_rows,
					  .build = from_build_any,
					  .can_total = from_can_total };
