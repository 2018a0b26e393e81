/* Draws a trend as a line chart: scale, lines, an axis that marks gaps and inexact answers, times and a legend. */
#pragma once

#include "userspace/output/canvas.h"
#include "userspace/output/chart_series.h"

enum {
	PLOT_SERIES_LIMIT = 6, /* those with the highest peaks are drawn */
	PLOT_MARGIN = 13,      /* columns left of the lines */
	PLOT_LEAST_HEIGHT = 5,
};

struct plot {
	const struct trend *trend;
	enum unit unit;
	int64_t from, to; /* the times at its two edges, which enclose the trend's */
	bool scattered;   /* the values are separate events, so the time between them is not a gap */
};

/* Draws on `height` rows from `top`, across the whole canvas. */
void plot_draw(const struct plot *plot, struct canvas *canvas, int top, int height);
