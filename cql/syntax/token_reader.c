#include "cql/syntax/token_reader.h"

#include "cql/syntax/parser.h"
#include "cql/types/suggest.h"

#include <ctype.h>
#include <string.h>

bool token_is(const struct token *token, const char *spelling)
{
	return (token->kind == TOKEN_WORD || token->kind == TOKEN_SYMBOL) && !strcasecmp(token->text, spelling);
}

bool token_among(const struct token *token, const char *const *spellings)
{
	while (*spellings && !token_is(token, *spellings))
		spellings++;
	return *spellings;
}

bool token_is_name(const struct token *token)
{
	return token->kind == TOKEN_WORD || token->kind == TOKEN_NAME;
}

static bool is_keyword(const char *spelling)
{
	return isalpha((unsigned char)*spelling);
}

const struct token *reader_take(struct token_reader *reader)
{
	reader->wanted_count = 0;
	return reader->token++;
}

const char *reader_take_bare_alias(struct token_reader *reader)
{
	reader->bare_alias = reader->token++;
	return reader->bare_alias->text;
}

bool reader_sees(struct token_reader *reader, const char *spelling)
{
	if (token_is(reader->token, spelling))
		return true;
	if (!is_keyword(spelling))
		return false;
	for (size_t i = 0; i < reader->wanted_count; i++)
		if (!strcmp(reader->wanted[i], spelling))
			return false;
	if (reader->wanted_count < READER_WANTED_LIMIT)
		reader->wanted[reader->wanted_count++] = spelling;
	return false;
}

bool reader_accept(struct token_reader *reader, const char *spelling)
{
	if (!reader_sees(reader, spelling))
		return false;
	reader_take(reader);
	return true;
}

void reader_expect(struct token_reader *reader, const char *spelling)
{
	if (!reader_accept(reader, spelling))
		reader_unexpected(reader,
				  is_keyword(spelling) ? spelling : arena_format(reader->arena, "'%s'", spelling));
}

const struct token *reader_expect_name(struct token_reader *reader, const char *what)
{
	if (!token_is_name(reader->token))
		reader_unexpected(reader, what);
	return reader_take(reader);
}

int64_t reader_expect_count(struct token_reader *reader)
{
	const struct token *token = reader->token;

	if (token->kind != TOKEN_NUMBER || token->value.type != TYPE_INT || token->value.integer < 0)
		reader_unexpected(reader, "a whole number of rows");
	return reader_take(reader)->value.integer;
}

struct span reader_since(const struct token_reader *reader, struct span first)
{
	struct span last = reader->token[-1].span;

	return (struct span){ .start = first.start, .length = last.start + last.length - first.start };
}

const char *reader_excerpt(const struct token_reader *reader, struct span span)
{
	return lexer_excerpt(reader->arena, reader->text + span.start, span.length);
}

static struct suggest suggest_wanted(const struct token_reader *reader, const struct token *token)
{
	struct suggest suggest = { .typed = token->text };

	/* Keywords that were tried later start larger clauses, and are likelier: suggest FROM before OR. */
	if (token->kind == TOKEN_WORD)
		for (size_t i = reader->wanted_count; i--;)
			if (!token_is(token, reader->wanted[i]))
				suggest_offer(&suggest, reader->wanted[i]);
	return suggest;
}

void reader_unexpected(struct token_reader *reader, const char *expected)
{
	const struct token *token = reader->token;
	struct suggest meant = suggest_wanted(reader, token);

	if (token->kind == TOKEN_INVALID)
		reader_fail(reader, token->span, "%s", token->text);
	/* In `SELECT len FORM packets`, the mistake shows only at the word after it. */
	if (reader->bare_alias && reader->bare_alias + 1 == token) {
		struct suggest earlier = suggest_wanted(reader, reader->bare_alias);

		if (earlier.best && (!meant.best || earlier.distance < meant.distance)) {
			token = reader->bare_alias;
			meant = earlier;
		}
	}
	if (token->kind == TOKEN_END)
		reader_fail(reader, token->span, "expected %s, but the query ends here", expected);

	const char *found = reader_excerpt(reader, token->span);
	const char *quote = token->kind == TOKEN_TEXT ? "" : "'";

	if (meant.best)
		reader_fail(reader, token->span, "unexpected '%s'; did you mean %s?", found, meant.best);
	reader_fail(reader, token->span, "expected %s, found %s%s%s", expected, quote, found, quote);
}

void reader_too_deep(struct token_reader *reader, struct span span, const char *what)
{
	reader_fail(reader, span, "the %s is nested more than %d levels deep", what, QUERY_DEPTH_LIMIT);
}
