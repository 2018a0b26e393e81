#include "cql/plan/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cql/plan/circuit/root.h"
#include "cql/plan/range_search.h"
#include "cql/syntax/parser.h"

struct compilation {
	struct compiler compiler;
	struct plan *plan;
};

static const struct ast_script *parse(struct compiler *compiler, const char *text, size_t length)
{
	const struct ast_script *script = parse_script(compiler->arena, text, length, compiler->error);

	if (!script)
		compiler_abandon(compiler);
	return script;
}

/* The catalog is parsed as if it came after the query, so that the spans of both point into one text. */
static const struct ast_script *parse_catalog(struct compiler *compiler, struct plan *plan)
{
	const char *catalog = plan->options.catalog;

	plan->options.catalog = NULL;
	if (!catalog || !*catalog)
		return NULL;

	char *text = arena_format(compiler->arena, "%*s%s", (int)plan->length + 1, "", catalog);
	const struct ast_script *script = parse(compiler, text, strlen(text));

	compiler->text = memcpy(text, plan->text, plan->length);
	return script;
}

static const struct ast_query *select_all(struct arena *arena, const struct ast_definition *definition)
{
	struct ast_query *query = arena_new(arena, struct ast_query, 1);
	struct ast_select *select = arena_new(arena, struct ast_select, 1);

	*select = (struct ast_select){ .span = definition->span,
				       .items = arena_new(arena, struct ast_item, 1),
				       .item_count = 1,
				       .sources = arena_new(arena, struct ast_source, 1),
				       .source_count = 1 };
	select->items->expression = arena_new(arena, struct ast, 1);
	*select->items->expression = (struct ast){ .kind = AST_STAR, .span = definition->span };
	*select->sources = (struct ast_source){ .name = definition->name, .span = definition->span };
	*query = (struct ast_query){ .span = definition->span, .selects = select, .select_count = 1, .limit = -1 };
	return query;
}

static void split_passes(struct compiler *compiler, struct plan *plan)
{
	struct pushdown_options options = { .no_pushdown = plan->options.no_pushdown,
					    .standing = plan->options.standing,
					    .shed_above = plan->options.live ? plan->options.shed_above : SHED_NEVER };

	for (size_t i = 0; i < plan->circuit->pass_count; i++) {
		struct scan scan = push_down(compiler, &plan->circuit->passes[i], options);

		scan.layouts = scan_spec_lay_out(compiler->arena, &scan.scan_spec, scan.pane);
		for (size_t table = 0; scan.scan_spec.sample.within && !plan->options.live && table < 2; table++)
			scan.layouts.items[table].slot_size += 8; /* see struct native_rows */
		arena_append(compiler->arena, plan->scans, plan->scan_count, scan);
	}
}

static void run_phases(struct compiler *compiler)
{
	struct plan *plan = CONTAINER_OF(compiler, struct compilation, compiler)->plan;
	const struct ast_script *script = parse(compiler, compiler->text, plan->length);
	const struct ast_query *query = script->query;

	plan->text = arena_text(compiler->arena, compiler->text, plan->length);

	struct query_context context = { .script = script,
					 .catalog = parse_catalog(compiler, plan),
					 .schemas = plan->options.schemas,
					 .schema_count = plan->options.schema_count,
					 .live = plan->options.live,
					 .standing = plan->options.standing,
					 .hints = plan->options.hints
							  ? plan->options.hints
							  : arena_new(compiler->arena, struct plan_hints, 1) };

	plan->options.hints = NULL;

	for (size_t i = 0; i + !query < script->definition_count; i++)
		if (script->definitions[i].alert)
			plan->idle_alert = script->definitions[i].span;
	if (!query) {
		const struct ast_definition *last = &script->definitions[script->definition_count - 1];

		plan->definition_count = script->definition_count;
		plan->definition = last->alert      ? DEFINES_ALERT
				   : last->query    ? DEFINES_VIEW
				   : last->synopsis ? DEFINES_SYNOPSIS
						    : DEFINES_STREAM;
		plan->defines = last->name;
		plan->alert_hold = last->hold;
		query = last->alert ? last->query : select_all(compiler->arena, last);
	}
	root_build(compiler, plan, &context, query, query_resolve(compiler, &context, query));
	if (plan->circuit->pass_count > SCAN_LIMIT)
		compiler_refuse(compiler, query->span, "a query makes at most %d passes over packets", SCAN_LIMIT);
	split_passes(compiler, plan);
	plan->log_two_over_delta = log(2 / (1 - (context.confidence ? context.confidence : 0.95)));
	plan->meaning_changed = compiler->meaning_changed;
	plan->column_use = context.column_use;
	plan->inputs = context.inputs;
	plan->input_count = context.input_count;
	for (size_t i = 0; i < context.input_count; i++)
		plan->reads_history |= context.inputs[i].schema->stored;
	plan->used = context.used;
	plan->used_count = context.used_count;
}

struct plan *plan_compile(const char *text, size_t length, struct plan_options options, struct error *error)
{
	struct plan *plan = calloc(1, sizeof *plan);

	if (!plan) {
		error_no_memory(error);
		return NULL;
	}

	struct compilation compilation = { .compiler = { .arena = &plan->arena,
							 .error = error,
							 .text = text,
							 .now = options.now,
							 .days = &plan->days },
					   .plan = plan };

	plan->length = length;
	plan->options = options;
	plan->options.rows = NULL;
	plan->days =
		(struct days){ .known = options.live || options.rows,
			       .rows = options.rows ? *options.rows
						    : (struct time_range){ .first = options.now, .last = options.now },
			       .valid = { .first = INT64_MIN, .last = INT64_MAX } };

	bool good = compiler_run(&compilation.compiler, run_phases);

	if (options.hints)
		options.hints->time_of_day = plan->days.asked;
	if (good)
		return plan;
	error->located &= error->span.start <= length;
	plan_free(plan);
	return NULL;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; plan->circuit && i < plan->circuit->node_count; i++)
		if (plan->circuit->nodes[i]->ranges)
			range_search_attach(plan->circuit->nodes[i]->ranges, NULL);
	arena_free(&plan->arena);
	free(plan);
}

bool plan_reads(const struct plan *plan, struct field field)
{
	for (size_t i = 0; i < plan->scan_count; i++)
		if (scan_spec_reads(&plan->scans[i].scan_spec, field))
			return true;
	return false;
}
