#include "userspace/output/line_chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/output/human_values.h"

#define DAY (86400 * SECOND)

enum { BRAILLE = 0x2800, DOTS_ACROSS = 2, DOTS_DOWN = 4 };

static const uint8_t colours[LINE_CHART_SERIES_LIMIT] = { STYLE_CYAN,  STYLE_MAGENTA, STYLE_YELLOW,
							  STYLE_GREEN, STYLE_RED,     STYLE_BLUE };
static const char symbols[LINE_CHART_SERIES_LIMIT + 1] = "*o+x#@";

/* The marks on the time axis, which show the quality of the answers above them, from best to worst. */
enum mark { MARK_EXACT, MARK_SHORT, MARK_GAP, MARK_ESTIMATED, MARK_PARTIAL, MARK_COUNT };

static const struct {
	int32_t code;
	uint8_t style;
	const char *meaning;
} marks[MARK_COUNT] = {
	[MARK_EXACT] = { .code = L'─', .style = STYLE_DIM, .meaning = NULL },
	[MARK_SHORT] = { .code = 's', .style = STYLE_YELLOW, .meaning = "short" },
	[MARK_GAP] = { .code = L'·', .style = STYLE_YELLOW, .meaning = "no answer" },
	[MARK_ESTIMATED] = { .code = '~', .style = STYLE_YELLOW, .meaning = "estimated" },
	[MARK_PARTIAL] = { .code = '!', .style = STYLE_RED, .meaning = "partial" },
};

struct drawing {
	const struct line_chart *line_chart;
	struct canvas *canvas;
	const struct chart_series *series[LINE_CHART_SERIES_LIMIT];
	size_t count;
	bool dotted; /* draw with Braille dots; otherwise there is no colour, so each series has its own symbol */
	int top, rows, columns; /* the area that the lines are drawn in */
	long double low, high;  /* the scale; long double, so that the difference of two doubles cannot overflow */
};

static void choose_series(struct drawing *drawing)
{
	const struct chart_data *data = drawing->line_chart->data;

	/* Takes the series with the highest peaks. They keep their order, and so mostly their colours, from one drawing
	 * to the next. */
	for (size_t i = 0; i < data->count; i++) {
		size_t above = 0;

		for (size_t j = 0; j < data->count; j++)
			above += data->series[j]->peak > data->series[i]->peak ||
				 (data->series[j]->peak == data->series[i]->peak && j < i);
		if (above < LINE_CHART_SERIES_LIMIT)
			drawing->series[drawing->count++] = data->series[i];
	}
	drawing->dotted = drawing->canvas->coloured || drawing->count == 1;
}

/* Rounds up to a number that is round in its unit. */
static double round_outwards(double amount, enum unit unit)
{
	static const double steps[] = { 1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10 };

	if (amount < 1e-300 || amount > 1e300)
		return amount;

	double base = unit == UNIT_BYTES && amount >= 100000 ? exp2(10 * floor(log2(amount) / 10)) : 1;
	double decade = base * pow(10, floor(log10(amount / base)));
	size_t step = 0;

	while (step + 1 < LENGTH(steps) && steps[step] * decade < amount)
		step++;
	return MAX(steps[step] * decade, amount);
}

/* The scale always includes zero. */
static void choose_scale(struct drawing *drawing)
{
	double least = 0, most = 0;

	for (size_t i = 0; i < drawing->count; i++) {
		for (size_t at = 0; at < CHART_BUCKETS; at++) {
			least = MIN(least, drawing->series[i]->points[at].least);
			most = MAX(most, drawing->series[i]->points[at].most);
		}
	}
	drawing->low = least < 0 ? -round_outwards(-least, drawing->line_chart->unit) : 0;
	drawing->high = least == most ? 1 : round_outwards(most, drawing->line_chart->unit);
}

/* In dots from the left. */
static int x_of(const struct drawing *drawing, int64_t time)
{
	const struct line_chart *line_chart = drawing->line_chart;
	long double share = line_chart->to > line_chart->from ? ((long double)time - line_chart->from) /
									((long double)line_chart->to - line_chart->from)
							      : 0;

	return (int)lroundl(share * (drawing->columns * DOTS_ACROSS - 1));
}

/* In dots from the top. */
static int y_of(const struct drawing *drawing, long double value)
{
	return (int)lroundl((drawing->high - value) / (drawing->high - drawing->low) * (drawing->rows * DOTS_DOWN - 1));
}

static void put_dot(const struct drawing *drawing, size_t series, int x, int y)
{
	static const uint8_t bits[DOTS_DOWN][DOTS_ACROSS] = { { 1, 8 }, { 2, 16 }, { 4, 32 }, { 64, 128 } };
	struct canvas_cell *cell =
		canvas_at(drawing->canvas, LINE_CHART_MARGIN + x / DOTS_ACROSS, drawing->top + y / DOTS_DOWN);

	if (!cell)
		return;
	cell->code = drawing->dotted ? cell->code | BRAILLE | bits[y % DOTS_DOWN][x % DOTS_ACROSS] : symbols[series];
	cell->style = colours[series];
}

static void put_line(const struct drawing *drawing, size_t series, int x, int y, int to_x, int to_y)
{
	int steps = MAX(MAX(abs(to_x - x), abs(to_y - y)), 1);

	for (int i = 0; i <= steps; i++)
		put_dot(drawing, series, x + (int)lround((double)(to_x - x) * i / steps),
			y + (int)lround((double)(to_y - y) * i / steps));
}

static void draw_series(const struct drawing *drawing, size_t series)
{
	const struct chart_data *data = drawing->line_chart->data;
	int last_x = 0, last_y = 0;

	for (size_t n = 0; n < chart_data_length(data); n++) {
		const struct chart_bucket *bucket = &data->buckets[chart_data_place(data, n)];
		const struct chart_point *point = &drawing->series[series]->points[chart_data_place(data, n)];

		if (!point->present)
			continue;

		int x = x_of(drawing, bucket->first);

		if (point->joined)
			put_line(drawing, series, last_x, last_y, x, y_of(drawing, point->first));
		put_line(drawing, series, x, y_of(drawing, point->least), x, y_of(drawing, point->most));
		last_x = x_of(drawing, bucket->last);
		last_y = y_of(drawing, point->last);
		put_dot(drawing, series, last_x, last_y);
	}
}

static void label_scale(const struct drawing *drawing, long double amount)
{
	int y = drawing->top + y_of(drawing, amount) / DOTS_DOWN;
	struct canvas_cell *rule = canvas_at(drawing->canvas, LINE_CHART_MARGIN - 1, y);
	char text[HUMAN_TEXT_SIZE];

	if (!rule || rule->code == L'┤')
		return;
	rule->code = L'┤';
	human_format_round((double)amount, drawing->line_chart->unit, text);
	if (strlen(text) > LINE_CHART_MARGIN - 2)
		snprintf(text, sizeof text, "%.3Lg", amount);
	canvas_text(drawing->canvas, LINE_CHART_MARGIN - 2 - (int)strlen(text), y, LINE_CHART_MARGIN, STYLE_PLAIN,
		    text);
}

static void draw_scale(const struct drawing *drawing)
{
	for (int y = 0; y < drawing->rows; y++)
		canvas_repeat(drawing->canvas, LINE_CHART_MARGIN - 1, drawing->top + y, 1, STYLE_DIM, L'│');
	if (!drawing->count)
		return;
	label_scale(drawing, drawing->high);
	label_scale(drawing, drawing->low);
	if (drawing->rows >= 5)
		label_scale(drawing, drawing->low < 0 && drawing->high > 0 ? 0 : (drawing->low + drawing->high) / 2);
}

static void raise_marks(uint8_t *axis, int from, int to, enum mark mark)
{
	for (int x = from; x <= to; x++)
		axis[x] = MAX(axis[x], mark);
}

/* Sets the mark of each column of the axis. A gap narrower than a column still takes one. Returns a bit for each kind
 * of mark used. */
static unsigned mark_axis(const struct drawing *drawing, uint8_t *axis)
{
	static const enum mark of_quality[] = { MARK_EXACT, MARK_SHORT, MARK_ESTIMATED, MARK_PARTIAL, MARK_PARTIAL };
	const struct chart_data *data = drawing->line_chart->data;
	enum mark gap = drawing->line_chart->scattered ? MARK_EXACT : MARK_GAP;
	int before = -1;
	unsigned used = 0;

	for (size_t n = 0; n < chart_data_length(data); n++) {
		const struct chart_bucket *bucket = &data->buckets[chart_data_place(data, n)];

		if (!bucket->present)
			continue;

		int first = x_of(drawing, bucket->first) / DOTS_ACROSS;
		int last = x_of(drawing, bucket->last) / DOTS_ACROSS;

		if (!bucket->joined)
			raise_marks(axis, before + 1, first - 1, gap);
		if (bucket->holed || (!bucket->joined && before >= 0 && first - before < 2))
			raise_marks(axis, first, first, gap);
		raise_marks(axis, bucket->joined ? MIN(before + 1, first) : first, last, of_quality[bucket->quality]);
		before = last;
	}
	raise_marks(axis, before + 1, drawing->columns - 1, gap);
	for (int x = 0; x < drawing->columns; x++)
		used |= 1U << axis[x];
	return used;
}

static struct tm local_time(int64_t time)
{
	time_t seconds = time / SECOND - (time % SECOND < 0);
	struct tm fields;

	localtime_r(&seconds, &fields);
	return fields;
}

/* Formats a time with the precision that labels `step` apart need. */
static void format_time(int64_t time, int64_t step, bool dated, char text[HUMAN_TEXT_SIZE])
{
	struct tm fields = local_time(time);
	size_t length = strftime(text, HUMAN_TEXT_SIZE,
				 step >= DAY           ? "%F"
				 : dated               ? "%m-%d %R"
				 : step >= 60 * SECOND ? "%R"
						       : "%T",
				 &fields);

	if (step < SECOND)
		snprintf(text + length, HUMAN_TEXT_SIZE - length, ".%03d",
			 (int)((time % SECOND + SECOND) % SECOND / MILLISECOND));
}

/* Labels the time axis at round local times, with a tick above each label. */
static void draw_times(const struct drawing *drawing, int y)
{
	static const int64_t steps[] = {
		10,    20,     50,     100,    200,    500,     1000,    2000,    5000,     10000,    15000,    30000,
		60000, 120000, 300000, 600000, 900000, 1800000, 3600000, 7200000, 10800000, 21600000, 43200000, 86400000
	}; /* ms */
	const struct line_chart *line_chart = drawing->line_chart;
	long double span = (long double)line_chart->to - line_chart->from;
	long double least = span * (span > DAY ? 14 : span < 10 * SECOND ? 15 : 11) / drawing->columns;
	int64_t step = (int64_t)MIN(ceill(least / DAY), 100000) * DAY;
	char text[HUMAN_TEXT_SIZE];
	bool labelled = false;

	for (size_t i = LENGTH(steps); i-- && steps[i] * MILLISECOND >= least;)
		step = steps[i] * MILLISECOND;

	__int128 ahead =
		(step - ((__int128)line_chart->from + local_time(line_chart->from).tm_gmtoff * SECOND) % step) % step;

	for (__int128 time = line_chart->from + ahead; time <= line_chart->to; time += step) {
		int x = LINE_CHART_MARGIN + x_of(drawing, (int64_t)time) / DOTS_ACROSS;
		struct canvas_cell *tick = canvas_at(drawing->canvas, x, y - 1);

		format_time((int64_t)time, step, span > DAY, text);
		if (!tick || x + (int)strlen(text) > drawing->canvas->width)
			break;
		if (tick->code == marks[MARK_EXACT].code)
			tick->code = L'┬';
		labelled = canvas_format(drawing->canvas, x, y, STYLE_PLAIN, "%s", text);
	}
	if (!labelled) {
		format_time(line_chart->from, SECOND, false, text);
		canvas_format(drawing->canvas, LINE_CHART_MARGIN, y, STYLE_PLAIN, "%s", text);
	}
	format_time(line_chart->from, DAY, true, text);
	canvas_text(drawing->canvas, 1, y, LINE_CHART_MARGIN - 2, STYLE_DIM, text);
}

struct pen {
	struct canvas *canvas; /* NULL to measure without drawing */
	int width, x, y;
};

static void add_entry(struct pen *pen, int32_t code, int style, const char *text)
{
	int width = 2 + canvas_width(text);

	if (pen->x > 1 && pen->x + width > pen->width) {
		pen->x = 1;
		pen->y++;
	}
	if (pen->canvas) {
		canvas_repeat(pen->canvas, pen->x, pen->y, 1, style, code);
		canvas_format(pen->canvas, pen->x + 2, pen->y, STYLE_PLAIN, "%s", text);
	}
	pen->x += width + 3;
}

static void write_legend(const struct drawing *drawing, unsigned used_marks, struct pen *pen)
{
	const struct chart_data *data = drawing->line_chart->data;
	char text[128];

	for (size_t i = 0; i < drawing->count; i++)
		add_entry(pen, drawing->dotted ? L'━' : symbols[i], colours[i], drawing->series[i]->name);
	if (data->count > drawing->count) {
		snprintf(text, sizeof text, "%s%zu lower series not drawn", data->forgetful ? "over " : "",
			 data->count - drawing->count);
		add_entry(pen, L'…', STYLE_DIM, text);
	}
	for (int mark = MARK_SHORT; mark < MARK_COUNT; mark++)
		if (used_marks >> mark & 1)
			add_entry(pen, marks[mark].code, marks[mark].style, marks[mark].meaning);
}

void line_chart_draw(const struct line_chart *line_chart, struct canvas *canvas, int top, int height)
{
	struct drawing drawing = { .line_chart = line_chart,
				   .canvas = canvas,
				   .top = top,
				   .columns = MIN(canvas->width - LINE_CHART_MARGIN, CHART_BUCKETS) };
	struct pen pen = { .canvas = NULL, .width = canvas->width, .x = 1, .y = 0 };
	uint8_t axis[CHART_BUCKETS] = { 0 };
	struct canvas above = *canvas; /* a clipped copy, so that a long legend cannot overwrite what is below */

	above.height = MIN(canvas->height, top + height);
	drawing.canvas = &above;
	if (drawing.columns < 2 || height < LINE_CHART_LEAST_HEIGHT) {
		canvas_format(&above, 0, top, STYLE_DIM, "(no room for a chart)");
		return;
	}
	choose_series(&drawing);
	choose_scale(&drawing);

	unsigned used_marks = mark_axis(&drawing, axis);

	write_legend(&drawing, used_marks, &pen);
	drawing.rows = MAX(height - 3 - pen.y, 2);
	draw_scale(&drawing);
	for (size_t i = drawing.count; i--;)
		draw_series(&drawing, i);

	int y = top + drawing.rows;

	canvas_repeat(&above, LINE_CHART_MARGIN - 1, y, 1, STYLE_DIM, L'└');
	for (int x = 0; x < drawing.columns; x++)
		canvas_repeat(&above, LINE_CHART_MARGIN + x, y, 1, marks[axis[x]].style, marks[axis[x]].code);
	draw_times(&drawing, y + 1);
	write_legend(&drawing, used_marks,
		     &(struct pen){ .canvas = &above, .width = canvas->width, .x = 1, .y = y + 2 });
}
