/* Resolves which of a source's rows a query sees: its window and its sample. */
#include <sys/param.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/expr/time_constants.h"
#include "cql/plan/resolve/bind.h"
#include "cql/plan/resolve/column_use.h"
#include "cql/types/time_parse.h"

void windows_resolve_sample(const struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct query_context *context = scope->context;

	if (!sample_is_asked(&ast->sample))
		return;
	if (sample_is_asked(&source->sample) || source->synopsis)
		compiler_refuse(scope->compiler, ast->sample_span, "%s is a sample already",
				compiler_quote(scope->compiler, ast->span));
	if (!traits_stream(&source->traits) || source->traits.constant)
		compiler_refuse(scope->compiler, ast->sample_span,
				"only a stream can be sampled, not a table or an answer");
	source->sample = ast->sample;
	source->sample.random_stream = context->sample_count++;
	context->estimates = true;
	context->confidence = MAX(context->confidence, ast->sample.confidence);
}

static struct window resolve_range(struct compiler *compiler, const struct ast_window *typed)
{
	const int64_t least = 10 * MILLISECOND, most = INT64_C(3660) * 86400 * SECOND;
	struct window window = { .range = typed->range, .slide = typed->slide, .pane = 0 };

	if (!window.slide)
		window.slide = window.range < SECOND ? window.range : SECOND;
	window.pane = common_divisor(window.range, window.slide);
	if (window.range < least || window.slide < least)
		compiler_refuse(compiler, typed->span, "a window's range and slide are at least 10ms");
	if (window.range > most || window.slide > most)
		compiler_refuse(compiler, typed->span, "a window's range and slide are at most 3660 days");
	if (window.pane % MILLISECOND)
		compiler_refuse(compiler, typed->span, "a window's range and slide are whole milliseconds");
	if (window.range / window.pane > PANE_LIMIT)
		compiler_refuse(compiler, typed->span,
				"this window is made of more than %d panes; use a longer SLIDE that divides the range",
				PANE_LIMIT);
	return window;
}

/* Adds `ts op time` to the source's bounds, and returns the time. */
static int64_t add_bound(const struct scope *scope, struct source *source, const char *op, const struct ast *ast,
			 const struct expr *typed)
{
	struct compiler *compiler = scope->compiler;
	const struct expr *time = coerce(compiler, typed, TYPE_TIME, "a window");

	if (time->kind != EXPR_CONSTANT || time->value.type != TYPE_TIME || time->value.integer < 0)
		compiler_refuse(compiler, ast->span, "a window needs a fixed time from 1970 on");
	scope->context->hints->past = scope->context->live && time->value.integer < compiler->now - SECOND;
	if (scope->context->hints->past)
		compiler_refuse(compiler, ast->span,
				"this time has passed, and a live stream cannot go back; stored queries can, as in "
				"FROM NAME: see "
				"'pktql ls' and 'pktql history'");
	if (source->time == source->count || source->columns[source->time].type != TYPE_TIME)
		compiler_refuse(compiler, source->span, "this window needs a TIME column called ts");

	const struct expr *column = expr_column(compiler, ast->span, &source->columns[source->time]);

	column_use_note(scope, function_named(op), &(struct exprs){ .items = &column, .count = 1 });
	source->bounds = expr_both(compiler, source->bounds, FUNCTION_CALL(compiler, ast->span, op, column, time));
	return MAX(time->value.integer, 1);
}

static void resolve_bounds(const struct scope *scope, struct source *source, const struct ast_window *typed)
{
	struct scope empty = {
		.compiler = scope->compiler, .context = scope->context, .select = scope->select, .clause = "a window"
	};
	const struct expr *from = bind_expression(&empty, typed->from);
	const struct expr *to = typed->kind == WINDOW_BETWEEN ? bind_expression(&empty, typed->to) : NULL;
	struct traits *traits = &source->traits;

	if (to)
		time_constant_read_range(scope->compiler, &from, &to);
	traits->since = add_bound(scope, source, ">=", typed->from, from);
	traits->until = to ? add_bound(scope, source, "<", typed->to, to) : 0;
	if (to && traits->until <= traits->since)
		compiler_refuse(scope->compiler, typed->span, "this window ends before it starts");
}

static void resolve_partitions(const struct scope *scope, struct source *source, const struct ast_window *typed)
{
	struct scope own = *scope;

	own.clause = "PARTITION BY";
	own.columns = scope->columns + scope->column_count - source->count;
	own.column_count = source->count;
	for (size_t i = 0; i < typed->partition_count; i++) {
		const struct expr *key = bind_expression(&own, typed->partitions[i]);

		host_port_refuse_ungrouped(scope->compiler, NULL, key);
		if (key->sources & ~(UINT64_C(1) << (source->columns->source - 1)) || expr_holds(key, EXPR_SUBQUERY))
			compiler_refuse(scope->compiler, key->span, "PARTITION BY takes only its own source's columns");
		exprs_intern(scope->compiler, &source->partitions, key);
	}
}

void windows_resolve(const struct scope *scope, struct source *source, const struct ast_window *typed)
{
	struct traits *traits = &source->traits;

	if (typed->kind == WINDOW_NONE)
		return;
	source->window_kind = typed->kind;
	if (!traits_stream(traits) || traits->constant)
		compiler_refuse(scope->compiler, typed->span, "a table has no time, and takes no window");
	if (typed->kind == WINDOW_UNBOUNDED)
		return;
	*traits = (struct traits){ .windowed = true };
	if (typed->kind == WINDOW_RANGE) {
		source->window = resolve_range(scope->compiler, typed);
		traits->schedule = (struct schedule){ .slides = { source->window.slide }, .count = 1 };
		traits->range = source->sample.range = source->window.range;
		scope->context->time_step = common_divisor(scope->context->time_step, source->window.pane);
	} else if (typed->kind == WINDOW_ROWS) {
		source->rows = typed->rows;
		traits->has_rows_window = true;
		resolve_partitions(scope, source, typed);
	} else {
		traits->append_only = true;
		resolve_bounds(scope, source, typed);
	}
}
