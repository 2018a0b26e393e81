/* Draws a line chart: scale, lines, an axis that marks gaps and inexact answers, times and a legend. */
#pragma once

#include "userspace/output/canvas.h"
#include "userspace/output/chart_data.h"

enum {
	LINE_CHART_SERIES_LIMIT = 6, /* those with the highest peaks are drawn */
	LINE_CHART_MARGIN = 13,      /* columns left of the lines */
	LINE_CHART_LEAST_HEIGHT = 5,
};

struct line_chart {
	const struct chart_data *data;
	enum unit unit;
	int64_t from, to; /* the times at its two edges, which enclose the data's */
	bool scattered;   /* the values are separate events, so the time between them is not a gap */
};

/* Draws on `height` rows from `top`, across the whole canvas. */
void line_chart_draw(const struct line_chart *line_chart, struct canvas *canvas, int top, int height);
