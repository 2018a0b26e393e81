/* `packets` as a source: a pass that the kernel, or native code for a capture, filters and partly aggregates. */
#include "cql/plan/circuit/build_sources.h"

static void resolve(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;

	(void)ast;
	for (const struct column *column = packet_columns; column->name; column++) {
		source_add_column(compiler, source, column->name, column->type, column->unit);
		source->columns[source->count - 1].coding = column->coding;
		exprs_add(compiler, &source->definitions, expr_column(compiler, source->span, column));
	}
	source->time = 0;
	source->traits = (struct traits){ .unbounded = true, .append_only = true };
}

static const struct expr *over_packets(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	return expr ? expr_substitute(compiler, expr, source->definitions.items) : NULL;
}

/* Its terms, or NULL if the scan cannot compute it. */
static const struct lowered *terms_of(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	if (expr_holds(expr, EXPR_END) || expr_holds(expr, EXPR_AGGREGATE))
		return NULL;

	const struct lowered *lowered = over_packets(compiler, source, expr)->lowered;

	return lowered && !lowered->known->unsupported && !lowered->words[0]->unsupported ? lowered : NULL;
}

static bool computes(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	return terms_of(compiler, source, expr);
}

static bool can_total(struct compiler *compiler, const struct source *source, const struct expr *call)
{
	const struct expr *argument = expr_at_end(compiler, call->args[0], false);
	const struct lowered *value = terms_of(compiler, source, argument);
	enum fold_kind kind = call->aggregate->fold;

	return value && argument->type != TYPE_TEXT &&
	       computes(compiler, source, expr_at_end(compiler, call->args[1], false)) &&
	       (kind == FOLD_COUNT ||
		(lowered_word_count(argument->type) == 1 && scan_spec_can_total(kind, value->words[0])));
}

static bool always_has_value(struct compiler *compiler, const struct source *source, const struct expr *call)
{
	return expr_is_true(call->args[1]) && term_is(terms_of(compiler, source, call->args[0])->known, 1);
}

static enum sign sign_of(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	const struct lowered *lowered = over_packets(compiler, source, expr)->lowered;

	return !lowered ? SIGN_UNKNOWN : lowered->words[0]->low < 0 ? SIGN_MAY_BE_NEGATIVE : SIGN_NEVER_NEGATIVE;
}

/* A pass for `row`, which has values and then totals. `pass` gives the rest, with its filter over the source. */
static struct node *add_scan(struct from *from, const struct source *source, struct pass pass, const struct exprs *row)
{
	struct compiler *compiler = from->compiler;
	struct circuit *circuit = from->builder->circuit;
	struct node *scan = node_add(from->builder, NODE_SCAN, NULL);

	pass.filter = expr_both(compiler, source->filter, over_packets(compiler, source, pass.filter));
	pass.sample = source->sample;
	for (size_t i = 0; i < row->count; i++) {
		const struct expr *column = row->items[i];

		exprs_add(compiler, column->kind == EXPR_AGGREGATE ? &pass.totals : &pass.values,
			  over_packets(compiler, source, column));
	}
	scan->source = circuit->pass_count;
	scan->row = exprs_copy(compiler, row);
	scan->append_only = true;
	scan->window.pane = pass.each_packet || pass.fixed_size ? 0 : pass.pane;
	arena_append(compiler->arena, circuit->passes, circuit->pass_count, pass);
	return scan;
}

static struct node *build(struct from *from, const struct source *source, struct source_needs *needs)
{
	const struct circuit *circuit = from->builder->circuit;
	const struct from_request *request = from->request;
	struct pass pass = { .filter = exprs_all(from->compiler, &needs->filters),
			     .each_packet = !from_merges_rows(from, source),
			     .pane = circuit->timed ? circuit->time_step : 0,
			     .end = !request->one_end      ? END_NONE
				    : request->destination ? END_DESTINATION
							   : END_SOURCE };

	if (pass.each_packet)
		return add_scan(from, source, pass, &needs->values);

	struct exprs row = from_partial_row(from, source, needs);

	pass.pane = source->window.pane ? source->window.pane : pass.pane;
	return from_merge_rows(from, source, needs, add_scan(from, source, pass, &row), pass.pane);
}

static struct node *build_for_synopsis(struct from *from, const struct source *source, const struct exprs *row)
{
	const struct circuit *circuit = from->builder->circuit;

	return add_scan(from, source,
			(struct pass){ .fixed_size = true, .pane = circuit->timed ? circuit->time_step : 0 }, row);
}

const struct source_type packets_source = {
	.resolve = resolve,
	.listed_by_fields = true,
	.build = build,
	.can_total = can_total,
	.gives_partial_rows = true,
	.build_for_synopsis = build_for_synopsis,
	.always_has_value = always_has_value,
	.computes = computes,
	.sign_of = sign_of,
	.packet_column = source_base_column,
};
