#include "cql/syntax/source_names.h"

#include <string.h>

#include "cql/syntax/built_in_sources.h"

struct name_search {
	struct arena *arena;
	struct source_names found;
	size_t selects_left;
};

/* The definitions that are visible at one place in the text. */
struct name_scope {
	const struct ast_definition *definitions;
	size_t count;
	const struct name_scope *outer;
};

static void search_query(struct name_search *search, const struct name_scope *outer, const struct ast_query *query);

bool source_name_is_built_in(const char *name)
{
#define IS_NAMED(source) || !strcasecmp(name, #source)
	return false BUILT_IN_SOURCES(IS_NAMED);
}

/* An expression names sources only through IN (query). */
static void search_expression(struct name_search *search, const struct name_scope *scope, const struct ast *ast)
{
	if (!ast)
		return;
	search_expression(search, scope, ast->operand);
	for (size_t i = 0; i < ast->count; i++)
		search_expression(search, scope, ast->args[i]);
	search_expression(search, scope, ast->filter);
	if (ast->query)
		search_query(search, scope, ast->query);
}

static void search_name(struct name_search *search, const struct name_scope *scope, const char *name)
{
	for (; scope; scope = scope->outer) {
		for (size_t i = scope->count; i-- > 0;) {
			const struct ast_definition *definition = &scope->definitions[i];
			struct name_scope before = { .definitions = scope->definitions,
						     .count = i,
						     .outer = scope->outer };

			if (definition->alert || strcasecmp(definition->name, name) != 0)
				continue;
			if (definition->query)
				search_query(search, &before, definition->query);
			else if (definition->synopsis)
				search_name(search, &before, definition->synopsis->source.name);
			return;
		}
	}
	if (!source_name_is_built_in(name))
		arena_append(search->arena, search->found.items, search->found.count, name);
}

static void search_select(struct name_search *search, const struct name_scope *scope, const struct ast_select *select)
{
	for (size_t i = 0; i < select->source_count; i++) {
		const struct ast_source *source = &select->sources[i];

		if (source->name)
			search_name(search, scope, source->name);
		else
			search_query(search, scope, source->query);
		for (size_t j = 0; j < source->window.partition_count; j++)
			search_expression(search, scope, source->window.partitions[j]);
		search_expression(search, scope, source->on);
	}
	for (size_t i = 0; i < select->item_count; i++)
		search_expression(search, scope, select->items[i].expression);
	search_expression(search, scope, select->where);
	for (size_t i = 0; i < select->group_count; i++)
		search_expression(search, scope, select->groups[i]);
	search_expression(search, scope, select->having);
}

static void search_query(struct name_search *search, const struct name_scope *outer, const struct ast_query *query)
{
	struct name_scope scope = { .definitions = query->withs, .count = query->with_count, .outer = outer };

	for (size_t i = 0; i < query->select_count; i++) {
		if (!search->selects_left)
			return;
		search->selects_left--;
		search_select(search, &scope, &query->selects[i]);
	}
	for (size_t i = 0; i < query->order_count; i++)
		search_expression(search, &scope, query->orders[i].expression);
}

struct source_names source_names_find(struct arena *arena, const struct ast_script *script,
				      const struct ast_script *catalog, size_t select_limit)
{
	struct name_search search = { .arena = arena, .selects_left = select_limit };
	struct name_scope outer = { .definitions = catalog ? catalog->definitions : NULL,
				    .count = catalog ? catalog->definition_count : 0 };
	struct name_scope own = { .definitions = script->definitions,
				  .count = script->definition_count,
				  .outer = &outer };

	if (script->query) {
		search_query(&search, &own, script->query);
		return search.found;
	}

	/* With no query, the compiler runs the last definition if it is an alert, and else selects from it. */
	const struct ast_definition *last = &script->definitions[script->definition_count - 1];

	if (last->alert)
		search_query(&search, &own, last->query);
	else
		search_name(&search, &own, last->name);
	return search.found;
}
