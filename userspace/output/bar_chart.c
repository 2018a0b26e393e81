#include "userspace/output/bar_chart.h"

#include <string.h>
#include <sys/param.h>

#include "userspace/output/human_values.h"

enum { GAP = 2 }; /* between columns */

struct bar *bar_chart_add(struct bar_chart *bars, enum quality quality)
{
	bars->rows++;
	return bars->count < BAR_CHART_LIMIT + (quality == QUALITY_OTHER) ? &bars->items[bars->count++] : NULL;
}

int bar_chart_height(const struct bar_chart *bars, int most)
{
	return MIN(1 + (int)bars->count + (bars->rows > bars->count || !bars->rows), MAX(most, 2));
}

struct layout {
	int label, amount, mark; /* widths */
	long double low, high;
};

static struct layout lay_out(const struct bar_chart *bars, size_t measure, size_t shown, int width)
{
	struct layout layout = { .label = canvas_width(bars->keys),
				 .amount = canvas_width(bars->measures[measure]->name) };
	char text[HUMAN_TEXT_SIZE];

	layout.amount = MIN(layout.amount, width / 4);
	for (const struct bar *bar = bars->items; bar < bars->items + shown; bar++) {
		const struct value *amount = &bar->amounts[measure];

		layout.label = MAX(layout.label, canvas_width(bar->label));
		human_format(amount, bars->measures[measure]->unit, text);
		layout.amount = MAX(layout.amount, (int)strlen(text));
		human_format_grade(bar->grade, text);
		layout.mark = MAX(layout.mark, *text ? (int)strlen(text) + 1 : 0);
		layout.low = MIN(layout.low, value_number(amount));
		layout.high = MAX(layout.high, value_number(amount));
	}
	/* The number and its quality mark get their full width. The label gets at most two thirds of the rest, and the
	 * bar what remains. */
	layout.label = MIN(layout.label, MAX((width - layout.amount - layout.mark - 2 * GAP) * 2 / 3, 1));
	return layout;
}

void bar_chart_draw(const struct bar_chart *bars, size_t measure, struct canvas *canvas)
{
	const struct heading_column *column = bars->measures[measure];
	size_t room = canvas->height - 1, shown = bars->rows <= room ? bars->count : room - 1;
	struct layout layout = lay_out(bars, measure, shown, canvas->width);
	int end = layout.label + (layout.label ? GAP : 0) + layout.amount, left = end + layout.mark + GAP;
	long double span = layout.high > layout.low ? layout.high - layout.low : 1;
	char text[HUMAN_TEXT_SIZE];

	canvas_text(canvas, 0, 0, layout.label, STYLE_BOLD, bars->keys);
	canvas_format(canvas, end - MIN(canvas_width(column->name), layout.amount), 0, STYLE_BOLD, "%s", column->name);
	for (size_t i = 0; i < shown; i++) {
		const struct bar *bar = &bars->items[i];
		double amount = value_number(&bar->amounts[measure]);
		int y = (int)i + 1;

		canvas_text(canvas, 0, y, layout.label, STYLE_PLAIN, bar->label);
		human_format(&bar->amounts[measure], column->unit, text);
		canvas_format(canvas, end - (int)strlen(text), y, STYLE_PLAIN, "%s", text);
		human_format_grade(bar->grade, text);
		canvas_format(canvas, end + 1, y, STYLE_YELLOW, "%s", text);
		canvas_bar(canvas, left, y, canvas->width - left,
			   bar->grade.quality > QUALITY_SHORT ? STYLE_YELLOW : STYLE_CYAN,
			   (double)((MIN(amount, 0) - layout.low) / span),
			   (double)((MAX(amount, 0) - layout.low) / span));
	}
	if (!bars->rows)
		canvas_format(canvas, 0, 1, STYLE_DIM, "(no rows)");
	else if (shown < bars->rows)
		canvas_format(canvas, 0, (int)shown + 1, STYLE_DIM, "(%zu of %zu rows)", shown, bars->rows);
}
