/* A position in text that is being parsed, for the parsers of times and dates. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

struct text_cursor {
	const char *at, *end;
};

/* The next byte, or 0 at the end. */
static inline int cursor_peek(const struct text_cursor *cursor)
{
	return cursor->at < cursor->end ? (unsigned char)*cursor->at : 0;
}

/* Unlike isdigit, it needs no table. */
static inline bool cursor_is_at_digit(const struct text_cursor *cursor)
{
	return cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9';
}

/* Skips `word` if it comes next, ignoring case. */
static inline bool cursor_take(struct text_cursor *cursor, const char *word)
{
	size_t length = strlen(word);

	if ((size_t)(cursor->end - cursor->at) < length || (length && (*cursor->at | ' ') != (*word | ' ')) ||
	    strncasecmp(cursor->at, word, length) != 0)
		return false;
	cursor->at += length;
	return true;
}

/* Reads up to `most_digits` decimal digits, and returns how many it read. */
static inline int cursor_take_number(struct text_cursor *cursor, int most_digits, int *number)
{
	*number = 0;
#pragma GCC unroll 9
	for (int count = 0; count < most_digits; count++) {
		if (!cursor_is_at_digit(cursor))
			return count;
		*number = *number * 10 + (*cursor->at++ - '0');
	}
	return most_digits;
}
