/* Splits one line of CSV into fields. libcsv's callbacks alone take two fifths of the time in which mawk sums a column;
 * this finds the separators of 64 bytes at once, and does little more for a field that nobody reads. */
#pragma once

#include "userspace/input/byte_search.h"
#include "userspace/input/rows/field_value.h"

enum csv_outcome {
	CSV_SPLIT,
	CSV_UNFINISHED,  /* the text stops within the line */
	CSV_OPEN_QUOTE,  /* the text stops within quotes */
	CSV_AFTER_QUOTE, /* a closing quote is not the end of its field */
};

struct csv_line {
	char separator;
	byte_block separators;
	uint8_t byte_kinds[256];
	const bool *skipped; /* NULL, or for each of `fields`, whether it may be left as anything */
	char *unquoted;      /* room for fields that have doubled quotes */
	size_t unquoted_size;
	struct input_field *fields; /* room for `room` of them, and one that the rest pass through */
	size_t room;

	size_t count;     /* of fields; after a failure, of those before it */
	size_t filled;    /* up to the last that is not empty */
	size_t breaks;    /* line ends within quotes */
	const char *stop; /* the line's end: a CR, an LF or the end of the text */
};

void csv_line_separate(struct csv_line *line, char separator);
/* The text is a text reader's, so a line feed stands at `end`. Blanks around a field are dropped, and an empty one is
 * absent. A line longer than `unquoted_size` may lose text. */
enum csv_outcome csv_line_split(struct csv_line *line, const char *at, const char *end);
/* Also of a text reader's text. */
bool csv_has_odd_quotes(const char *text, size_t size);
