#include "userspace/session/column_mentions.h"

static bool is_name(const struct token *token, const char *name)
{
	return (token->kind == TOKEN_WORD || token->kind == TOKEN_NAME) && !strcasecmp(token->text, name);
}

static bool is_symbol(const struct token *token, const char *symbol)
{
	return token->kind == TOKEN_SYMBOL && !strcmp(token->text, symbol);
}

static bool include(const struct column_mentions *mentions, const char *name)
{
	const struct query_mentions *query = CONTAINER_OF(mentions, struct query_mentions, mentions);

	for (const struct token *token = query->tokens; !query->all && token->kind != TOKEN_END; token++)
		if (is_name(token, name))
			return true;
	return query->all;
}

/* Any but that of COUNT(*), and a product with a number. */
static bool has_star(const struct token *tokens)
{
	for (const struct token *token = tokens; token->kind != TOKEN_END; token++)
		if (is_name(token, "count") && is_symbol(token + 1, "(") && is_symbol(token + 2, "*"))
			token += 2;
		else if (token->kind == TOKEN_NUMBER && is_symbol(token + 1, "*"))
			token++;
		else if (is_symbol(token, "*") && token[1].kind != TOKEN_NUMBER)
			return true;
	return false;
}

void query_mentions_find(struct query_mentions *query, const char *text, size_t length)
{
	jmp_buf exhausted;

	*query = (struct query_mentions){ .mentions.include = include, .all = true, .arena.exhausted = &exhausted };
	if (!setjmp(exhausted)) {
		query->tokens = lexer_scan(&query->arena, text, length);
		query->all = has_star(query->tokens);
	}
	query->arena.exhausted = NULL;
}

void query_mentions_free(struct query_mentions *query)
{
	arena_free(&query->arena);
}
