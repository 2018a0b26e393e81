/* The chart format: a line chart for answers over time, and a bar chart for a single answer. It is printed at the end
 * and, on a terminal, also redrawn whenever its input pauses. */
#define XXH_INLINE_ALL
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "cql/types/arena.h"
#include "cql/types/tuple.h"
#include "userspace/output/bar_chart.h"
#include "userspace/output/formats.h"
#include "userspace/output/human_values.h"
#include "userspace/output/line_chart.h"
#include "userspace/output/terminal.h"

enum { MEASURE_LIMIT = BAR_CHART_MEASURE_LIMIT, WIDTH_LIMIT = 500, LONE_PANEL_HEIGHT = 19, PANEL_HEIGHT = 12 };

#define NO_COLUMN SIZE_MAX

/* The role of each column. A measure is a number to draw, and the other columns are keys. */
struct column_roles {
	size_t time; /* the time column of plain rows */
	size_t measures[MEASURE_LIMIT], measure_count;
};

/* One line chart. Measures with the same unit share a panel, and so a scale. */
struct panel {
	struct chart_data data;
	enum unit unit;
};

struct chart {
	struct printer printer;
	struct column_roles roles;
	struct panel panels[MEASURE_LIMIT];
	size_t panel_count, panel_of[MEASURE_LIMIT];
	struct bar_chart bars; /* the latest answer, as long as all have been of one window */

	struct tick tick, coming;
	bool waiting;        /* `coming` has begun, but has no row yet */
	bool begun, several; /* there has been an answer; there have been answers at different times */
	bool stale;          /* there is data that the screen does not show yet */
	bool shown;          /* it has been drawn on a terminal, and so is drawn again if that is erased */
};

static bool find_roles(const struct heading *heading, struct column_roles *roles, struct error *error)
{
	bool aggregates = false;

	*roles = (struct column_roles){ .time = NO_COLUMN };
	for (size_t i = heading->count; i--;) {
		aggregates |= heading->columns[i].role != ROLE_KEY && human_aligns_right(&heading->columns[i]);
		if (heading->streamed && heading->columns[i].type == TYPE_TIME)
			roles->time = i;
	}
	if (heading->streamed && roles->time == NO_COLUMN)
		return error_set(error, ERROR_USAGE,
				 "a chart needs a time window such as [TUMBLE 1s], a GROUP BY, or rows with a time "
				 "column; use -o table for these rows");
	for (size_t i = 0; i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];
		bool measures =
			aggregates ? column->role != ROLE_KEY : heading->streamed || (i && i + 1 == heading->count);

		if (!measures || !human_aligns_right(column))
			continue;
		if (roles->measure_count == MEASURE_LIMIT)
			return error_set(error, ERROR_USAGE,
					 "a chart draws at most %d columns of numbers; select fewer", MEASURE_LIMIT);
		roles->measures[roles->measure_count++] = i;
	}
	return roles->measure_count ||
	       error_set(error, ERROR_USAGE,
			 "a chart needs a number to draw, such as COUNT(*) or bps; this answer has none");
}

static bool accepts(const struct heading *heading, struct error *error)
{
	struct column_roles roles;

	return find_roles(heading, &roles, error);
}

/* Keys identify a series. A non-numeric aggregate such as MAX(ts) is not a key, and nor is a plain row's time, because
 * either would make every row a series of its own. */
static bool is_key(const struct chart *chart, size_t at)
{
	const struct heading_column *column = &chart->printer.heading->columns[at];

	for (size_t i = 0; i < chart->roles.measure_count; i++)
		if (chart->roles.measures[i] == at)
			return false;
	return column->role == ROLE_KEY && !(chart->printer.heading->streamed && column->type == TYPE_TIME);
}

/* Appends a word to a label. If it does not fit, the label is cut and ends with dots. */
static void append(char *label, size_t size, const char *bytes, size_t length)
{
	size_t used = strlen(label);

	if ((size_t)snprintf(label + used, size - used, "%s%.*s", used ? " " : "", (int)MIN(length, size), bytes) <
	    size - used)
		return;
	for (used = size - sizeof "..."; used && (label[used] & 0xc0) == 0x80;)
		used--;
	memcpy(label + used, "...", sizeof "...");
}

static bool open_chart(struct printer *printer)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);
	const struct heading *heading = printer->heading;
	struct error unused;

	find_roles(heading, &chart->roles, &unused);
	for (size_t i = 0; i < chart->roles.measure_count; i++) {
		const struct heading_column *column = &heading->columns[chart->roles.measures[i]];
		size_t panel = 0;

		while (panel < chart->panel_count && chart->panels[panel].unit != column->unit)
			panel++;
		chart->panels[panel].unit = column->unit;
		chart->panel_count = MAX(chart->panel_count, panel + 1);
		chart->panel_of[i] = panel;
		chart->bars.measures[chart->bars.measure_count++] = column;
	}
	for (size_t i = 0; i < heading->count; i++)
		if (is_key(chart, i))
			append(chart->bars.keys, BAR_CHART_LABEL_SIZE, heading->columns[i].name,
			       strlen(heading->columns[i].name));
	return true;
}

static void begin_point(struct chart *chart, int64_t time, bool joined, enum quality quality)
{
	for (size_t i = 0; i < chart->panel_count; i++)
		chart_data_begin(&chart->panels[i].data, time, joined, quality);
}

/* Makes `coming` the current answer. If its window starts after the previous one ended, the line has a gap. */
static void enter_answer(struct chart *chart)
{
	const struct tick *tick = &chart->coming;

	if (chart->printer.heading->windowed) {
		chart->several |= chart->begun && tick->end != chart->tick.end;
		begin_point(chart, tick->end, tick->start <= chart->tick.end, tick->quality);
	}
	chart->tick = *tick;
	chart->begun = chart->stale = true;
	chart->waiting = false;
	chart->bars.count = chart->bars.rows = 0;
}

/* A window with no rows is drawn as a gap, unless its emptiness is information: a live query saw no group, or the
 * window is partial. */
static bool begin_answer(struct printer *printer, const struct tick *tick)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);
	const struct heading *heading = printer->heading;

	if (heading->streamed)
		return true;
	chart->coming = *tick;
	chart->waiting = true;
	if (!heading->windowed || (heading->graded && *chart->bars.keys) || tick->quality == QUALITY_PARTIAL)
		enter_answer(chart);
	return true;
}

static void label_row(const struct chart *chart, const struct value *values, struct grade grade, char *label,
		      size_t size)
{
	const struct heading *heading = chart->printer.heading;
	char text[HUMAN_TEXT_SIZE];

	snprintf(label, size, "%s", grade.quality == QUALITY_OTHER ? "other" : "");
	for (size_t i = 0; i < heading->count && grade.quality != QUALITY_OTHER; i++) {
		if (!is_key(chart, i))
			continue;
		if (values[i].type == TYPE_TEXT) {
			append(label, size, values[i].text.length ? values[i].text.bytes : "", values[i].text.length);
		} else {
			human_format(&values[i], heading->columns[i].unit, text);
			append(label, size, text, strlen(text));
		}
	}
}

static uint64_t hash_keys(const struct chart *chart, const struct value *values, struct grade grade)
{
	uint64_t hash = grade.quality == QUALITY_OTHER;
	uint8_t bytes[TUPLE_VALUE_SIZE];

	for (size_t i = 0; i < chart->printer.heading->count; i++) {
		if (!is_key(chart, i))
			continue;
		if (values[i].type == TYPE_TEXT)
			hash = XXH3_64bits_withSeed(values[i].text.bytes, values[i].text.length, ~hash);
		else
			hash = XXH3_64bits_withSeed(bytes, tuple_put(bytes, &values[i]) - bytes, hash);
	}
	return hash;
}

static bool add_points(struct chart *chart, const struct value *values, struct grade grade)
{
	uint64_t hash = hash_keys(chart, values, grade);

	for (size_t i = 0; i < chart->roles.measure_count; i++) {
		const struct value *value = &values[chart->roles.measures[i]];
		const char *measure = chart->bars.measures[i]->name;
		struct chart_data *data = &chart->panels[chart->panel_of[i]].data;
		struct chart_series *series = NULL;

		chart_data_lower_quality(data, grade.quality);
		if (value->type != TYPE_NULL &&
		    !chart_data_add(data, hash * MEASURE_LIMIT + i, value_number(value), &series))
			return false;
		if (!series)
			continue;
		label_row(chart, values, grade, series->name, BAR_CHART_LABEL_SIZE);
		if (!*series->name || chart->roles.measure_count > 1)
			append(series->name, sizeof series->name, measure, strlen(measure));
	}
	return true;
}

static bool add_row(struct printer *printer, const struct value *values, struct grade grade)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);

	if (printer->heading->streamed) {
		const struct value *time = &values[chart->roles.time];

		if (time->type == TYPE_NULL) {
			for (size_t i = 0; chart->begun && i < chart->panel_count; i++)
				chart_data_lower_quality(&chart->panels[i].data, grade.quality);
			return true;
		}
		chart->begun = chart->several = chart->stale = true;
		begin_point(chart, time->integer, false, grade.quality);
		return add_points(chart, values, grade);
	}
	if (chart->waiting)
		enter_answer(chart);

	struct bar *bar = chart->several ? NULL : bar_chart_add(&chart->bars, grade.quality);

	if (bar) {
		label_row(chart, values, grade, bar->label, sizeof bar->label);
		bar->grade = grade;
		for (size_t i = 0; i < chart->roles.measure_count; i++)
			bar->amounts[i] = values[chart->roles.measures[i]];
	}
	return !printer->heading->windowed || add_points(chart, values, grade);
}

/* One drawing of the chart. */
struct sheet {
	FILE *file;
	int width;
	int room; /* the rows that may still be printed */
	struct canvas canvas;
};

static int width_for(FILE *file)
{
	const char *given = terminal_can_redraw(file) ? NULL : getenv("COLUMNS");
	long width = given ? strtol(given, NULL, 10) : 0;

	return (int)MIN(width > 0 ? (size_t)width : terminal_size(file).columns, WIDTH_LIMIT);
}

static bool begin_part(struct sheet *sheet, int height)
{
	return canvas_open(&sheet->canvas, sheet->width, height, terminal_takes_colour(sheet->file));
}

static void end_part(struct sheet *sheet, bool spaced)
{
	if (spaced && sheet->room) {
		fputc('\n', sheet->file);
		sheet->room--;
	}
	for (int y = 0; y < sheet->canvas.height && sheet->room; y++, sheet->room--)
		canvas_write_row(&sheet->canvas, y, sheet->file);
	canvas_close(&sheet->canvas);
}

static bool print_note(struct sheet *sheet, const char *note)
{
	if (!begin_part(sheet, 1))
		return false;
	canvas_format(&sheet->canvas, 0, 0, STYLE_PLAIN, "%s", note);
	end_part(sheet, false);
	return true;
}

static bool print_lines(const struct chart *chart, struct sheet *sheet)
{
	int count = (int)chart->panel_count;
	int height = MIN(count > 1 ? PANEL_HEIGHT : LONE_PANEL_HEIGHT, (sheet->room - (count - 1)) / count);
	char title[2 * BAR_CHART_LABEL_SIZE];

	if (chart->roles.measure_count == 1 && *chart->bars.keys) {
		snprintf(title, sizeof title, "%s by %s", chart->bars.measures[0]->name, chart->bars.keys);
		if (!print_note(sheet, title))
			return false;
		height = MIN(height, sheet->room);
	}
	height = MAX(height, LINE_CHART_LEAST_HEIGHT);
	for (const struct panel *panel = chart->panels; panel < chart->panels + count; panel++) {
		struct line_chart line_chart = { .data = &panel->data,
						 .unit = panel->unit,
						 .from = panel->data.first,
						 .to = panel->data.last,
						 .scattered = chart->printer.heading->streamed };

		if (!begin_part(sheet, height))
			return false;
		line_chart_draw(&line_chart, &sheet->canvas, 0, height);
		end_part(sheet, panel > chart->panels);
	}
	return true;
}

static bool print_bars(const struct chart *chart, struct sheet *sheet)
{
	int count = (int)chart->bars.measure_count, decimals = 0;
	bool started = chart->tick.start != TICK_NO_START;
	struct human_window window;
	char title[4 * HUMAN_TEXT_SIZE];

	if (chart->printer.heading->windowed) {
		human_format_window(chart->tick.start, chart->tick.end, &decimals, &window);
		snprintf(title, sizeof title, "%s, %s to %s", window.day, started ? window.start : "up", window.end);
		if (!print_note(sheet, title))
			return false;
	}

	int height = bar_chart_height(&chart->bars, (sheet->room - count) / count);

	for (int i = 0; i < count; i++) {
		if (!begin_part(sheet, height))
			return false;
		bar_chart_draw(&chart->bars, i, &sheet->canvas);
		end_part(sheet, i);
	}
	return !chart->tick.provisional || print_note(sheet, "(so far)");
}

/* Lines that scroll off the screen cannot be erased, so a drawing that will be replaced is limited to the screen's
 * height. */
static bool redraw(struct printer *printer)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);

	bool withdrawn = chart->shown && !printer->drawn;

	if (!(chart->stale || withdrawn) || !terminal_can_redraw(printer->file))
		return true;

	int room = (int)terminal_size(printer->file).rows - 1;
	struct sheet sheet = { .file = printer->file, .width = width_for(printer->file), .room = room };
	bool lines = chart->several || (printer->heading->windowed && !chart->tick.provisional);

	terminal_erase(printer->file, &printer->drawn);

	bool good = (lines ? print_lines : print_bars)(chart, &sheet);

	printer->drawn = room - sheet.room;
	chart->shown = true;
	chart->stale = false;
	return good;
}

static bool finish(struct printer *printer)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);
	struct sheet sheet = { .file = printer->file, .width = width_for(printer->file), .room = INT_MAX };

	if (chart->several && terminal_can_redraw(printer->file))
		sheet.room =
			MAX((int)terminal_size(printer->file).rows - 1, (int)chart->panel_count * PANEL_HEIGHT - 1);
	chart->stale = chart->shown = false;
	return !chart->begun || (chart->several ? print_lines : print_bars)(chart, &sheet);
}

static bool say_if_empty(struct printer *printer)
{
	if (!CONTAINER_OF(printer, struct chart, printer)->begun)
		fputs("(no rows)\n", printer->file);
	return true;
}

static void close_chart(struct printer *printer)
{
	struct chart *chart = CONTAINER_OF(printer, struct chart, printer);

	for (size_t i = 0; i < chart->panel_count; i++)
		chart_data_free(&chart->panels[i].data);
}

const struct output_format chart_format = {
	.name = "chart",
	.state_size = sizeof(struct chart),
	.redraws = true,
	.accepts = accepts,
	.open = open_chart,
	.begin = begin_answer,
	.row = add_row,
	.flush = redraw,
	.ensure_header = say_if_empty,
	.finish = finish,
	.close = close_chart,
};
