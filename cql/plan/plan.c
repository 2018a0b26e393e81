#include "cql/plan/plan.h"

#include <stdlib.h>
#include <strings.h>

#include "cql/syntax/parser.h"

struct compilation {
	struct compiler compiler;
	struct plan *plan;
};

static bool name_is_taken(const struct heading *heading, size_t before, const char *name)
{
	if ((heading->windowed && (!strcasecmp(name, "window_start") || !strcasecmp(name, "window_end"))) ||
	    (heading->graded && (!strcasecmp(name, "quality") || !strcasecmp(name, "error"))))
		return true;
	for (size_t i = 0; i < before; i++)
		if (!strcasecmp(name, heading->columns[i].name))
			return true;
	return false;
}

static enum role role_of(const struct query *query, const struct expr *output)
{
	const struct lowered *summand = output->kind == EXPR_AGGREGATE ? output->args[0]->lowered : NULL;

	if (!expr_holds(output, EXPR_AGGREGATE))
		return ROLE_KEY;
	if (query->window.range || output->kind != EXPR_AGGREGATE || output->type != TYPE_INT)
		return ROLE_GAUGE;
	if (output->aggregate->fold == FOLD_COUNT ||
	    (output->aggregate->fold == FOLD_SUM && summand && summand->words[0]->low >= 0))
		return ROLE_COUNTER;
	return ROLE_GAUGE;
}

/* A JSON object cannot hold one name twice, so a column whose name is taken gets its place added to it. */
static struct heading make_heading(struct arena *arena, const struct query *query, const struct logical *logical,
				   bool live)
{
	struct heading heading = { query->columns, query->outputs.count, .windowed = logical->window.slide != 0,
				   .graded = live, .streamed = logical->shape == SHAPE_ROWS };

	for (size_t i = 0; i < heading.count; i++)
		while (name_is_taken(&heading, i, query->columns[i].name))
			query->columns[i].name = arena_format(arena, "%s_%zu", query->columns[i].name, i + 1);
	for (size_t i = 0; i < heading.count; i++)
		query->columns[i].role = role_of(query, query->outputs.items[i]);
	return heading;
}

static void run_phases(struct compiler *compiler)
{
	struct compilation *compilation = (struct compilation *)compiler;
	struct plan *plan = compilation->plan;
	const struct ast_select *select = parse_query(compiler->arena, compiler->text, plan->length, compiler->error);

	if (!select)
		compiler_abandon(compiler);

	const struct query *query = resolve_query(compiler, select);
	const struct logical *logical = logical_plan(compiler, query, plan->options.standing);

	plan->text = arena_text(compiler->arena, compiler->text, plan->length);
	plan->logical = logical;
	plan->heading = make_heading(compiler->arena, query, logical, plan->options.live);
	plan->scan_count = logical->pass_count;
	plan->scans = arena_new(compiler->arena, struct scan, plan->scan_count);
	plan->layouts = arena_new(compiler->arena, struct layouts, plan->scan_count);
	for (size_t i = 0; i < plan->scan_count; i++) {
		plan->scans[i] = physical_scan(compiler, logical, &logical->passes[i], plan->options.bare);
		plan->layouts[i] = lower_lay_out(compiler->arena, &plan->scans[i].lower, logical->window.pane);
	}
}

struct plan *plan_compile(const char *text, size_t length, struct plan_options options, struct error *error)
{
	struct plan *plan = calloc(1, sizeof *plan);

	if (!plan) {
		error_no_memory(error);
		return NULL;
	}

	struct compilation compilation = { { &plan->arena, error, text, .now = options.now }, plan };

	plan->length = length;
	plan->options = options;

	if (compiler_run(&compilation.compiler, run_phases))
		return plan;
	plan_free(plan);
	return NULL;
}

void plan_free(struct plan *plan)
{
	if (plan)
		arena_free(&plan->arena);
	free(plan);
}

bool plan_reads(const struct plan *plan, struct field field)
{
	for (size_t i = 0; i < plan->scan_count; i++)
		if (lower_reads(&plan->scans[i].lower, field))
			return true;
	return false;
}
