/* A subquery or a view as a source. */
#include "cql/plan/circuit/build_sources.h"

/* Takes from `before` the conditions that the subquery can apply itself. */
static struct node *build_subquery(struct from *from, const struct source *source, struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	bool *wanted = arena_new(compiler->arena, bool, source->count + 1);
	struct exprs columns = source_columns(compiler, source), rest = { 0 };
	struct request_for_rows request = { wanted,
					    .singly = from->demand->singly || source->window_kind == WINDOW_ROWS ||
						      from_counts(from, source),
					    .as_stream = source->as_stream };

	for (size_t i = 0; i < share->before.count; i++) {
		expr_mark_columns(share->before.items[i], wanted);
		if (source->count > source->body->count && wanted[source->body->count])
			exprs_add(compiler, &rest, share->before.items[i]);
		else
			exprs_add(compiler, &request.filters, expr_over(compiler, &columns, share->before.items[i]));
	}
	share->before = rest;
	exprs_mark_columns(&share->values, wanted);
	exprs_mark_columns(&share->merged, wanted);

	bool dated = source->count > source->body->count && wanted[source->body->count];

	from->builder->circuit->needs_time |= dated;

	struct node *node = build_body(from->builder, source->body, request);

	node->undated = !dated;
	for (size_t i = 0; i < node->row.count; i++)
		node->row.items[i] = i < columns.count ? columns.items[i]
						       : expr_constant(compiler, source->span, (struct value){ 0 });
	return node;
}

const struct source_type subquery_source = { .read_rows = build_subquery,
					     .build = from_build_any,
					     .can_total = from_can_total };
