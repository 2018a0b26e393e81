/* Cuts a query's text into tokens. The parser decides from a word's place what it is; the only keywords known here
 * are those of a window after which a time needs no quotes. */
#pragma once

#include "cql/types/arena.h"
#include "cql/types/error.h"
#include "cql/types/value.h"

enum token_kind {
	TOKEN_END,
	TOKEN_INVALID,  /* text says what is wrong, for the parser to report if it gets this far */
	TOKEN_WORD,     /* a keyword or a name */
	TOKEN_NAME,     /* text is without its quotes */
	TOKEN_SYMBOL,   /* text is `=` for `==`, and `!=` for `<>` */
	TOKEN_TEXT,     /* value; text is without its quotes. Also a window's unquoted time. */
	TOKEN_NUMBER,   /* value, never negative; but 2^63, which only a minus sign makes valid, is INT64_MIN */
	TOKEN_DURATION, /* value.integer, in ns */
	TOKEN_ADDRESS,  /* value: an IP, PREFIX or MAC */
};

struct token {
	enum token_kind kind;
	struct span span;
	const char *text; /* as typed, unless the kind says otherwise */
	struct value value;
};

/* How far past any token up to the first TOKEN_END it is safe to look. */
enum { LEXER_LOOKAHEAD = 4 };

/* The tokens end with TOKEN_END, which also follows the first TOKEN_INVALID. They live in the arena and do not point
 * into `text`, whose length must fit a span. */
const struct token *lexer_scan(struct arena *arena, const char *text, size_t length);

/* Text for a message to quote: one line, cut short between characters if it is long. */
const char *lexer_excerpt(struct arena *arena, const char *text, size_t length);
