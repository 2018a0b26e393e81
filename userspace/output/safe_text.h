/* Makes untrusted bytes safe to show: valid UTF-8 with nothing that a terminal would obey. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { TEXT_INVALID = -1 };

struct text_character {
	int32_t code;  /* TEXT_INVALID for a byte that starts no UTF-8 sequence */
	uint8_t size;  /* in bytes, at least 1 */
	bool harmless; /* not invalid, a control, a line separator or a mark that reorders text */
};

/* Decodes the first character. `length` must not be 0. */
struct text_character text_next(const char *bytes, size_t length);

/* How many bytes at the start are printable ASCII. */
static inline size_t text_plain_length(const char *bytes, size_t length)
{
	size_t at = 0;

	while (at < length && bytes[at] >= ' ' && bytes[at] <= '~')
		at++;
	return at;
}

/* Writes the text, with `\x1b` or `\u202e` in place of what is not harmless. */
void text_write(FILE *file, const char *bytes, size_t length);
/* Like text_write, but returns a string that the caller frees; NULL if out of memory. */
char *text_escaped(const char *bytes, size_t length);
/* The columns that text_write takes in a terminal. */
size_t text_width(const char *bytes, size_t length);
