/* Any bytes make tokens that lie in order within them, and whose values read back from their canonical text. The
 * readers of times and sizes, which take text from users too, get the same bytes. */
#include "cql/syntax/lexer.h"
#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_value(const struct value *value)
{
	char text[VALUE_TEXT_SIZE];
	struct value again;

	assert(value_parse(value->type, text, value_format(value, text), &again));
	assert(!value_compare(value, &again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	struct arena arena = { 0 };
	const struct token *token = lexer_scan(&arena, text, size);
	size_t reached = 0, amount;
	int64_t nanoseconds;

	for (; token->kind != TOKEN_END; token++) {
		assert(token->span.start >= reached && token->span.length);
		reached = token->span.start + token->span.length;
		assert(reached <= size);
		if (token->kind == TOKEN_NUMBER || token->kind == TOKEN_ADDRESS)
			check_value(&token->value);
		assert(token->kind != TOKEN_INVALID || token[1].kind == TOKEN_END);
	}
	assert(token[LEXER_LOOKAHEAD].kind == TOKEN_END);

	assert(!duration_parse(text, size, &nanoseconds) || nanoseconds >= 0);
	time_parse(text, size, 1700000000 * SECOND, &nanoseconds);
	size_parse(arena_text(&arena, text, size), &amount);
	arena_free(&arena);
	return 0;
}
