/* A stream, a table or a stored query from outside, as a source. */
#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/circuit/pushdown.h"

size_t input_use(struct compiler *compiler, struct names *names, const struct schema *schema, bool declared)
{
	size_t place = 0;

	while (place < names->input_count && names->inputs[place].schema != schema)
		place++;
	if (place == names->input_count)
		arena_append(compiler->arena, names->inputs, names->input_count,
			     { schema, arena_new(compiler->arena, bool, schema->count), declared, .from = INT64_MIN,
			       .to = INT64_MAX });
	if (!names->inputs[place].uses++ && schema->table && !schema->change_log) {
		names->inputs[place].table = arena_new(compiler->arena, struct table_use, 1);
		names->inputs[place].table->indexed = arena_new(compiler->arena, bool, schema->count);
	}
	names->estimates |= schema->stored;
	return place;
}

void input_resolve(struct scope *scope, struct source *source, const struct schema *schema, bool declared)
{
	struct compiler *compiler = scope->compiler;

	source->input = input_use(compiler, scope->names, schema, declared);
	source->stored = schema->stored ? schema : NULL;
	for (size_t i = schema->change_log ? 2 : 0; i < schema->count; i++)
		source_add_column(compiler, source, schema->columns[i].name, schema->columns[i].type,
				  schema->columns[i].unit);
	source->kind = SOURCE_INPUT;
	source->time = schema->table ? source->count : schema_time(schema);
	source->traits = (struct traits){ .unbounded = !schema->table || schema->change_log,
					  .grows = !schema->change_log,
					  .fixed = schema->table && !schema->change_log };
}

/* A change log is read whole, so that a row that leaves is known from the others. */
struct node *from_build_input(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct input *input = &from->builder->names->inputs[source->input];
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);

	node->source = source->input;
	node->row = source_columns(from->compiler, source);
	node->grows = source->traits.grows || source->window_kind != WINDOW_NONE;
	node->fixed = source->traits.fixed;
	for (size_t i = 0; input->schema->change_log && i < input->schema->count; i++)
		input->wanted[i] = true;
	exprs_mark_columns(&share->values, input->wanted);
	exprs_mark_columns(&share->merged, input->wanted);
	exprs_mark_columns(&share->before, input->wanted);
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
		from->demand->other = from_add_window(
			from->builder,
			node_map(from->builder, from_build_input(from, source, share),
				 expr_both(compiler, is_other, exprs_all(compiler, &share->before)), NULL),
			source);
	return node_map(from->builder, from_build_input(from, source, share),
			alone && source->sample.listed && from->demand->singly && source->window_kind == WINDOW_NONE
				? NULL
				: FUNCTION_CALL(compiler, source->span, "NOT", is_other),
			NULL);
}

static struct node *read_rows(struct from *from, const struct source *source, struct share_of_from *share)
{
	return source->stored ? build_stored(from, source, share) : from_build_input(from, source, share);
}

const struct source_type input_source = { .read_rows = read_rows,
					  .build = from_build_any,
					  .can_total = from_can_total };
