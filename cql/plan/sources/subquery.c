/* A subquery or a view as a source. */
#include <string.h>

#include "cql/plan/circuit/build_sources.h"

static bool can_inline(const struct body *body)
{
	const struct select *select = body->selects;
	bool plain = body->select_count == 1 && select->source_count == 1 && select->sources->kind == SOURCE_BUILT_IN &&
		     select->sources->definitions.count && traits_stream(&body->traits) && body->limit < 0 &&
		     (!body->stream || body->stream == STREAM_INSERTS);

	for (size_t i = 0; i < select->outputs.count; i++)
		plain &= !expr_holds(select->outputs.items[i], EXPR_SUBQUERY);
	return plain && !(select->where && expr_holds(select->where, EXPR_SUBQUERY));
}

static size_t find_time(const struct body *body)
{
	size_t i = 0;

	while (i < body->count && strcasecmp(body->columns[i].name, "ts") != 0)
		i++;
	return i;
}

/* A view that only filters and projects a built-in stream becomes that stream, with other columns and a filter. So a
 * query of the view can still run in the kernel. */
static void inline_view(struct compiler *compiler, struct source *source, const struct select *view)
{
	const struct source *base = view->sources;

	source->kind = SOURCE_BUILT_IN;
	source->built_in = base->built_in;
	for (size_t i = 0; i < source->count; i++)
		arena_append(compiler->arena, source->definitions.items, source->definitions.count,
			     expr_substitute(compiler, view->outputs.items[i], base->definitions.items));
	source->filter =
		expr_both(compiler, base->filter,
			  view->where ? expr_substitute(compiler, view->where, base->definitions.items) : NULL);
	source->traits = base->traits;
	source->sample = base->sample;
	if (source->time == source->count)
		arena_append(compiler->arena, source->definitions.items, source->definitions.count,
			     base->definitions.items[base->time]);
}

/* The `ts` of the one stream that a SELECT reads, or NULL. */
static const struct column *own_time(const struct select *select)
{
	const struct source *stream = select_only_stream(select);

	return stream && stream->time < stream->count && stream->columns[stream->time].type == TYPE_TIME
		       ? &stream->columns[stream->time]
		       : NULL;
}

/* Plain rows keep their time even if they do not select it. Returns the body with a `ts` column added, where that is
 * possible. */
static const struct body *with_own_time(struct compiler *compiler, const struct body *body)
{
	struct body *timed = arena_new(compiler->arena, struct body, 1);

	if (!traits_stream(&body->traits) || body->stream > STREAM_INSERTS)
		return body;
	*timed = *body;
	timed->selects = arena_new(compiler->arena, struct select, body->select_count);
	for (size_t i = 0; i < body->select_count; i++) {
		struct select *select = &timed->selects[i];
		const struct column *time = own_time(&body->selects[i]);

		if (!time)
			return body;
		*select = body->selects[i];
		select->outputs = exprs_copy(compiler, &select->outputs);
		exprs_add(compiler, &select->outputs, expr_column(compiler, select->span, time));
	}
	timed->columns = arena_new(compiler->arena, struct heading_column, ++timed->count);
	memcpy(timed->columns, body->columns, body->count * sizeof *body->columns);
	timed->columns[body->count] = (struct heading_column){ .name = "ts", .type = TYPE_TIME };
	return timed;
}

bool subquery_resolve(struct compiler *compiler, struct source *source, const struct body *body, bool windowed)
{
	size_t selected = body->count;

	if (find_time(body) == selected)
		body = with_own_time(compiler, body);
	for (size_t i = 0; i < body->count; i++)
		source_add_column(compiler, source, body->columns[i].name, body->columns[i].type,
				  body->columns[i].unit);
	source->time = find_time(body);
	source->kind = SOURCE_BODY;
	source->body = body;
	source->traits = body_traits(body);
	source->as_stream = !body->traits.constant && (windowed || traits_stream(&source->traits));
	if (source->as_stream)
		source->traits = (struct traits){ .unbounded = true, .append_only = true };
	if (can_inline(body))
		inline_view(compiler, source, body->selects);
	if (source->as_stream && source->time == source->count)
		source_add_column(compiler, source, "ts", TYPE_TIME, UNIT_NONE);
	return source->count > selected;
}

/* Takes out of `needs->filters` those that the subquery can apply itself. */
static struct node *build_subquery(struct from *from, const struct source *source, struct source_needs *needs)
{
	struct compiler *compiler = from->compiler;
	bool *wanted = arena_new(compiler->arena, bool, source->count + 1);
	struct exprs columns = source_columns(compiler, source), rest = { 0 };
	struct body_request request = { .wanted = wanted,
					.one_by_one = from->request->one_by_one || source->window_kind == WINDOW_ROWS ||
						      from_counts_rows(from, source),
					.as_stream = source->as_stream };

	for (size_t i = 0; i < needs->filters.count; i++) {
		expr_mark_columns(needs->filters.items[i], wanted);
		if (source->count > source->body->count && wanted[source->body->count])
			exprs_add(compiler, &rest, needs->filters.items[i]);
		else
			exprs_add(compiler, &request.filters, expr_over(compiler, &columns, needs->filters.items[i]));
	}
	needs->filters = rest;
	exprs_mark_columns(&needs->values, wanted);
	exprs_mark_columns(&needs->merged, wanted);

	bool dated = source->count > source->body->count && wanted[source->body->count];

	from->builder->circuit->needs_time |= dated;

	struct node *node = build_body(from->builder, source->body, request);

	node->time_unused = !dated;
	for (size_t i = 0; i < node->row.count; i++)
		node->row.items[i] = i < columns.count ? columns.items[i]
						       : expr_constant(compiler, source->span, (struct value){ 0 });
	return node;
}

static const struct column *packet_column(const struct source *source, size_t place)
{
	if (source->body->select_count > 1 || place >= source->body->count)
		return NULL;

	const struct select *select = source->body->selects;
	const struct expr *output = select->outputs.items[place];

	return output->kind == EXPR_COLUMN
		       ? source_packet_column(&select->sources[output->column->source - 1], output->column->place)
		       : NULL;
}

const struct source_type subquery_source = { .packet_column = packet_column,
					     .read_rows = build_subquery,
					     .build = from_build_any,
					     .can_total = from_can_total };
