/* Draws one answer as a bar chart, with a bar for each row. A measure is a numeric column, and each has its own
 * chart. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/output/canvas.h"

enum { BAR_CHART_LIMIT = 1000, BAR_CHART_MEASURE_LIMIT = 6, BAR_CHART_LABEL_SIZE = 128 };

struct bar {
	char label[BAR_CHART_LABEL_SIZE];
	struct value amounts[BAR_CHART_MEASURE_LIMIT];
	struct grade grade;
};

struct bar_chart {
	char keys[BAR_CHART_LABEL_SIZE]; /* the names of the key columns */
	const struct heading_column *measures[BAR_CHART_MEASURE_LIMIT];
	size_t measure_count;
	size_t rows; /* the number in the answer, which may exceed `count` */
	size_t count;
	struct bar items[BAR_CHART_LIMIT + 1]; /* the first rows, and `other` */
};

/* Returns the bar for the next row, or NULL if there is no room and the row is only counted. */
struct bar *bar_chart_add(struct bar_chart *bars, enum quality quality);
/* The number of lines that one measure's chart takes, given at most `most`. */
int bar_chart_height(const struct bar_chart *bars, int most);
/* Draws one measure on a whole canvas, whose height is from bar_chart_height. */
void bar_chart_draw(const struct bar_chart *bars, size_t measure, struct canvas *canvas);
