/* Any bytes make either a tree that keeps the promises of ast.h, or one message with a place inside them. */
#include "cql/syntax/parser.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool inside(struct span inner, struct span outer)
{
	return inner.start >= outer.start && inner.start + inner.length <= outer.start + outer.length;
}

static void check_tree(const struct ast *node, struct span outer, unsigned depth_limit)
{
	if (!node)
		return;
	assert(node->depth >= 1 && node->depth <= depth_limit);
	assert(inside(node->span, outer) && inside(node->mark, node->span));
	assert(node->name || node->kind == AST_LITERAL || node->kind == AST_DURATION);
	for (size_t i = 0; i < node->count; i++)
		check_tree(node->args[i], node->span, node->depth - 1);
	check_tree(node->filter, node->span, node->depth - 1);
	check_tree(node->operand, node->span, node->depth - 1);
}

static void check_query(const char *text, size_t length)
{
	struct span whole = { 0, (uint32_t)length };
	struct arena arena = { 0 };
	struct error error = { 0 };
	const struct ast_select *select = parse_query(&arena, text, length, &error);

	if (select) {
		assert(select->item_count && select->limit >= -1 && inside(select->source.window.span, whole));
		for (size_t i = 0; i < select->item_count; i++)
			check_tree(select->items[i].expression, whole, QUERY_DEPTH_LIMIT);
		for (size_t i = 0; i < select->group_count; i++)
			check_tree(select->groups[i], whole, QUERY_DEPTH_LIMIT);
		for (size_t i = 0; i < select->order_count; i++)
			check_tree(select->orders[i].expression, whole, QUERY_DEPTH_LIMIT);
		check_tree(select->where, whole, QUERY_DEPTH_LIMIT);
		check_tree(select->having, whole, QUERY_DEPTH_LIMIT);
	} else {
		assert(error.kind == ERROR_USAGE && *error.message && !strpbrk(error.message, "\r\n"));
		assert(!error.located || inside(error.span, whole));
	}
	arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	/* This reaches the clauses and expressions without the fuzzer having to find a whole query first. */
	const char *completed =
		arena_format(&arena, "SELECT a FROM s %s", arena_text(&arena, (const char *)data, size));

	check_query((const char *)data, size);
	check_query(completed, strlen(completed));
	arena_free(&arena);
	return 0;
}
