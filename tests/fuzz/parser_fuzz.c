/* Any bytes make either a tree that keeps the promises of ast.h, or one message with a place inside them. */
#include "cql/syntax/parser.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool inside(struct span inner, struct span outer)
{
	return inner.start >= outer.start && inner.start + inner.length <= outer.start + outer.length;
}

static void check_query(const struct ast_query *query, struct span outer, unsigned depth_limit);

static void check_tree(const struct ast *node, struct span outer, unsigned depth_limit)
{
	if (!node)
		return;
	assert(node->depth >= 1 && node->depth <= depth_limit);
	assert(inside(node->span, outer) && inside(node->mark, node->span));
	assert(node->name || node->kind == AST_LITERAL || node->kind == AST_DURATION);
	assert(!node->query == (node->kind != AST_IN_QUERY));
	for (size_t i = 0; i < node->count; i++)
		check_tree(node->args[i], node->span, node->depth - 1);
	check_tree(node->filter, node->span, node->depth - 1);
	check_tree(node->operand, node->span, node->depth - 1);
	check_query(node->query, node->span, node->depth - 1);
}

static void check_source(const struct ast_source *source, const struct ast_query *query)
{
	const struct ast_window *window = &source->window;

	assert(!source->name != !source->query && inside(source->span, query->span));
	assert((source->join != JOIN_CROSS) == (source->on || source->using_count));
	assert(window->kind == WINDOW_NONE || inside(window->span, query->span));
	assert((window->kind == WINDOW_RANGE) == (window->range > 0));
	assert((window->kind == WINDOW_ROWS) == (window->rows > 0));
	check_query(source->query, source->span, query->depth - 1);
	check_tree(source->on, query->span, query->depth);
	check_tree(window->from, window->span, query->depth);
	check_tree(window->to, window->span, query->depth);
	for (size_t i = 0; i < window->partition_count; i++)
		check_tree(window->partitions[i], window->span, query->depth);
}

static void check_select(const struct ast_select *select, const struct ast_query *query)
{
	assert(select->item_count && select->source_count && select->sources[0].join == JOIN_CROSS);
	for (size_t i = 0; i < select->item_count; i++)
		check_tree(select->items[i].expression, query->span, query->depth);
	for (size_t i = 0; i < select->source_count; i++)
		check_source(&select->sources[i], query);
	for (size_t i = 0; i < select->group_count; i++)
		check_tree(select->groups[i], query->span, query->depth);
	check_tree(select->where, query->span, query->depth);
	check_tree(select->having, query->span, query->depth);
}

static void check_query(const struct ast_query *query, struct span outer, unsigned depth_limit)
{
	if (!query)
		return;
	assert(query->depth >= 1 && query->depth <= depth_limit && inside(query->span, outer));
	assert(query->select_count && !query->selects[0].except && query->limit >= -1);
	assert(!query->every_rows || !query->every_time);
	for (size_t i = 0; i < query->with_count; i++)
		check_query(query->withs[i].query, query->span, query->depth - 1);
	for (size_t i = 0; i < query->select_count; i++)
		check_select(&query->selects[i], query);
	for (size_t i = 0; i < query->order_count; i++)
		check_tree(query->orders[i].expression, query->span, query->depth);
}

static void check_script(const char *text, size_t length)
{
	struct span whole = { 0, (uint32_t)length };
	struct arena arena = { 0 };
	struct error error = { 0 };
	const struct ast_script *script = parse_script(&arena, text, length, &error);

	if (script) {
		assert(script->query || script->definition_count);
		check_query(script->query, whole, QUERY_DEPTH_LIMIT);
		for (size_t i = 0; i < script->definition_count; i++) {
			const struct ast_definition *definition = &script->definitions[i];

			assert(inside(definition->statement, whole) && inside(definition->span, definition->statement));
			assert(!definition->query != !definition->schema.count);
			check_query(definition->query, definition->statement, QUERY_DEPTH_LIMIT);
		}
	} else {
		assert(error.kind == ERROR_USAGE && *error.message && !strpbrk(error.message, "\r\n"));
		assert(!error.located || inside(error.span, whole));
	}
	arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* These reach each part of the grammar without the fuzzer having to find a whole query first. */
	static const char *const surroundings[][2] = {
		{ "SELECT a FROM s ", "" },
		{ "SELECT a FROM s [", "]" },
		{ "CREATE STREAM s (", ")" },
		{ "", "(SELECT a FROM s)" },
		{ "SELECT a FROM (SELECT a FROM s ", ") WHERE a IN (SELECT a FROM s)" },
	};
	struct arena arena = { 0 };
	const char *part = arena_text(&arena, (const char *)data, size);

	check_script((const char *)data, size);
	for (size_t i = 0; i < LENGTH(surroundings); i++) {
		const char *text = arena_format(&arena, "%s%s%s", surroundings[i][0], part, surroundings[i][1]);

		check_script(text, strlen(text));
	}
	arena_free(&arena);
	return 0;
}
