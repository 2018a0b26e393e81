/* The parser's position in the tokens, with functions to look at them, take them, and fail with a message. */
#pragma once

#include "cql/syntax/lexer.h"

enum { READER_WANTED_LIMIT = 32 };

struct token_reader {
	struct arena *arena;
	const char *text; /* the query */
	const struct token *first, *token;
	struct error *error;
	jmp_buf failed;         /* where a failure goes once it has set `error` */
	unsigned nesting;       /* operands and subqueries begun and not finished */
	unsigned query_nesting; /* `nesting` where the innermost query began */
	unsigned deepest;       /* the depth of the deepest tree within that query */
	/* The keywords that would be valid here, to suggest one if the next word is a misspelling. */
	const char *wanted[READER_WANTED_LIMIT];
	size_t wanted_count;
	const struct token *bare_alias; /* the latest alias that had no AS */
};

/* `spelling` is a symbol, or a keyword in capitals. A quoted name is never a keyword. */
bool token_is(const struct token *token, const char *spelling);
/* `spellings` ends with NULL. */
bool token_among(const struct token *token, const char *const *spellings);
bool token_is_name(const struct token *token);

const struct token *reader_take(struct token_reader *reader);
/* Takes an alias that has no AS before it. It may yet prove to be a misspelt keyword. */
const char *reader_take_bare_alias(struct token_reader *reader);
/* Whether the next token is this one. If not, a keyword is remembered as a suggestion. */
bool reader_sees(struct token_reader *reader, const char *spelling);
bool reader_accept(struct token_reader *reader, const char *spelling);
void reader_expect(struct token_reader *reader, const char *spelling);
/* `what` is what the name is for: "a column". */
const struct token *reader_expect_name(struct token_reader *reader, const char *what);
/* A number of rows, which may be 0. */
int64_t reader_expect_count(struct token_reader *reader);

/* From the start of `first` to the end of the last token taken. */
struct span reader_since(const struct token_reader *reader, struct span first);
/* The query's text there, cut to fit a message. */
const char *reader_excerpt(const struct token_reader *reader, struct span span);

#define reader_fail(reader, span, ...) (error_at((reader)->error, span, __VA_ARGS__), longjmp((reader)->failed, 1))
/* The next token is not `expected`, which is a phrase: "an expression". */
_Noreturn void reader_unexpected(struct token_reader *reader, const char *expected);
/* `what` is "expression" or "query". */
_Noreturn void reader_too_deep(struct token_reader *reader, struct span span, const char *what);
