/* Draws one answer as a bar chart, with a bar for each row. A measure is a numeric column, and each has its own
 * chart. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/output/canvas.h"

enum { BARS_LIMIT = 1000, BARS_MEASURE_LIMIT = 6, BARS_LABEL_SIZE = 128 };

struct bar {
	char label[BARS_LABEL_SIZE];
	struct value amounts[BARS_MEASURE_LIMIT];
	struct grade grade;
};

struct bars {
	char keys[BARS_LABEL_SIZE]; /* the names of the key columns */
	const struct heading_column *measures[BARS_MEASURE_LIMIT];
	size_t measure_count;
	size_t rows; /* the number in the answer, which may exceed `count` */
	size_t count;
	struct bar items[BARS_LIMIT + 1]; /* the first rows, and `other` */
};

/* Returns the bar for the next row, or NULL if there is no room and the row is only counted. */
struct bar *bars_add(struct bars *bars, enum quality quality);
/* The number of lines that one measure's chart takes, given at most `most`. */
int bars_height(const struct bars *bars, int most);
/* Draws one measure on a whole canvas, whose height is from bars_height. */
void bars_draw(const struct bars *bars, size_t measure, struct canvas *canvas);
