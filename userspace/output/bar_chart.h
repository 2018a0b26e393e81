/* One answer as a bar chart: a bar for each row, under a title for each measure. */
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
	char keys[BARS_LABEL_SIZE]; /* their names */
	const struct heading_column *measures[BARS_MEASURE_LIMIT];
	size_t measure_count;
	size_t rows; /* of the answer */
	size_t count;
	struct bar items[BARS_LIMIT + 1]; /* the first rows, and `other` */
};

/* Where to put the next row, or NULL if it is only counted. */
struct bar *bars_add(struct bars *bars, enum quality quality);
/* The lines that a measure takes, if it may take `most`. */
int bars_height(const struct bars *bars, int most);
/* One measure, on all of a canvas of that height. */
void bars_draw(const struct bars *bars, size_t measure, struct canvas *canvas);
