#include "cql/plan/resolve/synopsis.h"

#include <string.h>

#include "cql/plan/expr/aggregate.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/sources/source_type.h"

enum { DEFAULT_BUCKETS = 64, DEFAULT_COUNTERS = 4000 };

/* Whether ranges of its values mean something, as they do not for ports and protocols. */
static bool is_quantity(const struct source *base, const struct expr *key)
{
	const struct column *base_column = source_base_column(base, key->column->place);

	if (key->type != TYPE_INT)
		return key->type == TYPE_FLOAT || key->type == TYPE_TIME;
	if (key->unit != UNIT_NONE)
		return key->unit != UNIT_PROTOCOL && key->unit != UNIT_ETHER_TYPE && key->unit != UNIT_TCP_FLAGS;
	if (base_column)
		return base_column->quantity;
	return !strcasestr(key->column->name, "port");
}

static const struct expr *bind_synopsis_column(const struct scope *scope, const struct ast *name)
{
	const struct expr *column = lookup_column(scope, NULL, name->name, name->span);

	if (!column)
		lookup_refuse(scope, name);
	host_port_refuse_ungrouped(scope->compiler, NULL, column);
	return column;
}

static void choose_kind(struct compiler *compiler, struct synopsis *synopsis, const struct ast_synopsis *ast)
{
	const struct expr *first = synopsis->keys.items[0];
	bool ranges = synopsis->keys.count == 1 && is_quantity(&synopsis->base, first);

	synopsis->kind = ast->size ? ast->kind : ranges ? SYNOPSIS_HISTOGRAM : SYNOPSIS_COUNTING;
	synopsis->size = ast->size ? ast->size : ranges ? DEFAULT_BUCKETS : DEFAULT_COUNTERS;
	if (!synopsis_samples(synopsis) && synopsis->keys.count > 1)
		compiler_refuse(compiler, synopsis->keys.items[1]->span,
				"a %s keeps one column; COUNTING(n) and CONCISE(n) keep several",
				synopsis_kind_name(synopsis->kind));
	if (synopsis->kind == SYNOPSIS_WAVELET && first->type != TYPE_INT)
		compiler_refuse(compiler, first->span, "a WAVELET keeps an INT, not %s; HISTOGRAM(n) keeps any type",
				type_name(first->type));
	if (synopsis->weight && synopsis->weight->type != TYPE_INT)
		compiler_refuse(compiler, synopsis->weight->span, "a WEIGHT is an INT, not %s",
				type_name(synopsis->weight->type));
}

struct exprs synopsis_entry(struct compiler *compiler, const struct synopsis *synopsis)
{
	struct exprs entry = exprs_copy(compiler, &synopsis->keys);
	struct column *own = arena_new(compiler->arena, struct column, ENTRY_SPAN + 1);
	enum unit unit = synopsis->weight ? synopsis->weight->unit : UNIT_COUNT;

	own[ENTRY_COUNT] = (struct column){ .name = synopsis->weight ? "sum" : "count", .unit = unit };
	own[ENTRY_SLACK] = synopsis_samples(synopsis) ? (struct column){ .name = "one_in" }
						      : (struct column){ .name = "slack", .unit = unit };
	own[ENTRY_SPAN].name = "span";
	for (size_t i = 0; i <= (synopsis->kind == SYNOPSIS_WAVELET ? ENTRY_SPAN : ENTRY_SLACK); i++) {
		own[i].type = TYPE_INT;
		own[i].source = 1;
		exprs_add(compiler, &entry, expr_column(compiler, entry.items[0]->span, &own[i]));
	}
	return entry;
}

/* For SELECT * FROM a synopsis. The entries of each pane are one answer. */
static void list_entries(struct compiler *compiler, struct source *source, struct synopsis *synopsis)
{
	struct exprs entry = synopsis_entry(compiler, synopsis);
	int64_t pane = source->window.pane;

	source->columns = arena_new(compiler->arena, struct column, entry.count);
	source->time = source->count = entry.count;
	for (size_t i = 0; i < entry.count; i++)
		source->columns[i] = (struct column){ .name = entry.items[i]->column->name,
						      .type = entry.items[i]->type,
						      .unit = entry.items[i]->unit,
						      .place = i };
	source->window = (struct window){ .range = pane, .slide = pane, .pane = pane };
	source->traits.schedule.slides[0] = source->traits.range = pane;
	source->traits.aggregated = true;
	synopsis->pinned = true;
	synopsis->edges = synopsis_samples(synopsis) ? 1 : 2;
}

void synopsis_resolve(const struct scope *scope, struct source *source, const struct ast_definition *definition)
{
	struct compiler *compiler = scope->compiler;
	const struct ast_synopsis *ast = definition->synopsis;
	const struct ast_select *select = scope->select;
	struct synopsis *synopsis = arena_new(compiler->arena, struct synopsis, 1);
	struct scope own = { .compiler = compiler,
			     .context = scope->context,
			     .visible = NULL,
			     .select = select,
			     .sources = &synopsis->base,
			     .source_count = 1,
			     .columns = arena_new(compiler->arena, struct visible_column, source->count),
			     .column_count = source->count,
			     .clause = "a synopsis" };

	if (source->synopsis)
		compiler_refuse(compiler, ast->source.span, "a synopsis stands for a stream, not for another synopsis");
	*synopsis = (struct synopsis){ .name = definition->name, .base = *source };
	synopsis->base.columns = arena_new(compiler->arena, struct column, source->count);
	for (size_t i = 0; i < source->count; i++) {
		synopsis->base.columns[i] = source->columns[i];
		synopsis->base.columns[i].source = 1;
		own.columns[i].column = &synopsis->base.columns[i];
	}
	exprs_add(compiler, &synopsis->keys, bind_synopsis_column(&own, ast->columns[0]));
	for (size_t i = 1; i < ast->column_count; i++)
		exprs_intern(compiler, &synopsis->keys, bind_synopsis_column(&own, ast->columns[i]));
	synopsis->weight = ast->weight ? bind_synopsis_column(&own, ast->weight) : NULL;
	choose_kind(compiler, synopsis, ast);
	source->kind = SOURCE_SYNOPSIS;
	source->synopsis = synopsis;
	source->sample = (struct sample){ 0 };
	source->traits.append_only = false;
	scope->context->estimates = true;
	synopsis->listed = select->source_count == 1 && select->items->expression->kind == AST_STAR &&
			   !select->group_count && !select->group_by_all && !select->having;
	if (synopsis->listed)
		list_entries(compiler, source, synopsis);
}
