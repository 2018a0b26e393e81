/* Splits one line of CSV into fields. libcsv's callbacks alone take two fifths of the time in which mawk sums a column,
 * and a file is read twice; this also takes each number's digits on the way. */
#pragma once

#include "userspace/input/rows/field_value.h"

enum csv_outcome {
	CSV_SPLIT,
	CSV_UNFINISHED,  /* the text stops within the line */
	CSV_OPEN_QUOTE,  /* the text stops within quotes */
	CSV_AFTER_QUOTE, /* a closing quote is not the end of its field */
};

struct csv_line {
	char separator;
	bool stops[256]; /* the bytes that end a field with no quotes */
	char *unquoted;  /* room for fields that have doubled quotes */
	size_t unquoted_size;
	struct input_field *fields; /* room for `room` of them, and one that the rest pass through */
	size_t room;

	size_t count;     /* of fields; after a failure, of those before it */
	size_t filled;    /* up to the last that is not empty */
	size_t breaks;    /* line ends within quotes */
	const char *stop; /* the line's end: a CR, an LF or the end of the text */
};

void csv_line_separate(struct csv_line *line, char separator);
/* A line feed must stand at `end`. Blanks around a field are dropped, and an empty one is
 * absent. A line longer than `unquoted_size` may lose text. */
enum csv_outcome csv_line_split(struct csv_line *line, const char *at, const char *end);

static inline const char *csv_take_digits(const char *at, uint64_t *digits)
{
	for (uint64_t digit; (digit = (uint64_t)(uint8_t)*at - '0') < 10; at++)
		*digits = *digits * 10 + digit;
	return at;
}

/* Returns the end of a plain number, or NULL if none starts here. */
static inline __attribute__((always_inline)) const char *csv_take_number(const char *start, char separator,
									 struct input_field *field)
{
	uint64_t digits = 0;
	const char *first = start, *at = csv_take_digits(first, &digits);

	/* Looking for the sign first would make each field wait for one more load. */
	if (at == start && *at == '-')
		at = csv_take_digits(++first, &digits);

	size_t count = at - first, scale = 0;

	if (!count || (*first == '0' && count > 1))
		return NULL;
	/* Beside semicolons a point may stand between thousands. */
	if (*at == '.' && separator != ';') {
		const char *point = at;

		at = csv_take_digits(point + 1, &digits);
		scale = at - point - 1;
		if (!scale)
			return NULL;
	}
	if (count + scale > FIELD_DIGIT_LIMIT || digits > INT64_MAX)
		return NULL;
	field->bytes = start;
	field->digits = first == start ? (int64_t)digits : -(int64_t)digits;
	field->length = at - start;
	field->form = scale ? FIELD_DECIMAL : FIELD_WHOLE;
	field->scale = scale;
	return at;
}
