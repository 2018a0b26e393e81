/* Finds a CSV file's separator and header from its first lines, past titles, comments and Excel's `sep=`. */
#pragma once

#include "userspace/input/rows/csv_line.h"
#include "userspace/input/text_reader.h"

struct csv_layout {
	bool empty;
	bool no_header; /* the first line is a row already */
	bool spaced;    /* and its words are separated by blanks */
	bool titled;    /* there is text above the header, other than comments */
	size_t start;   /* of the header or that row, in bytes from the text's `next` */
	uint64_t line;
};

/* Gives `line` its separator. It waits for no more of a pipe than a first row, and leaves the text where it is. */
bool csv_layout_find(struct text_reader *text, struct csv_line *line, struct csv_layout *layout, struct error *error);
