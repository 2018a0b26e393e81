#include "userspace/output/query_summary.h"

#include <stdlib.h>
#include <string.h>

#include "cql/syntax/lexer.h"

static void join_tokens(const struct token *token, const char *text, size_t length, char *line)
{
	char *to = line;

	for (size_t end = 0; token->kind != TOKEN_END; token++) {
		size_t start = token->span.start;

		if (to > line && start > end)
			*to++ = ' ';
		end = token->kind == TOKEN_INVALID ? length : start + token->span.length;
		to = mempcpy(to, text + start, end - start);
	}
	*to = '\0';
}

static const struct token *scan(struct arena *arena, const char *text, size_t length)
{
	if (setjmp(*arena->exhausted))
		return NULL;
	return lexer_scan(arena, text, length);
}

char *query_summary(const char *text, size_t length)
{
	jmp_buf exhausted;
	struct arena arena = { .exhausted = &exhausted };
	const struct token *tokens = scan(&arena, text, length);
	char *line = tokens ? malloc(length + 1) : NULL;

	if (line)
		join_tokens(tokens, text, length, line);
	arena_free(&arena);
	return line;
}
