#include "userspace/top/draw.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/output/human_values.h"
#include "userspace/output/line_chart.h"
#include "userspace/output/safe_text.h"
#include "userspace/top/keys.h"

enum { LEAST_WIDTH = 30, LEAST_HEIGHT = 6, CHART_FROM_HEIGHT = 16, GAP = 2, LEAST_BAR = 6 };

static void format_clock(int64_t time, char text[HUMAN_TEXT_SIZE])
{
	time_t seconds = time / SECOND;
	struct tm fields;

	strftime(text, HUMAN_TEXT_SIZE, "%T", localtime_r(&seconds, &fields));
}

static void draw_title(const struct top_model *model, struct canvas *canvas)
{
	const char *filter = top_model_settings(model)->filter;
	char clock[HUMAN_TEXT_SIZE];
	int right = canvas->width - (int)strlen(model->paused ? "PAUSED 00:00:00 " : "00:00:00 ");

	canvas_repeat(canvas, 0, 0, canvas->width, STYLE_REVERSE, ' ');

	int x = canvas_format(canvas, 1, 0, STYLE_REVERSE | STYLE_BOLD, "pktql top") + 1;

	if (*filter) {
		x = canvas_text(canvas, x + 1, 0, right - x - 2, STYLE_REVERSE, "WHERE ");
		x = canvas_text(canvas, x, 0, right - x - 1, STYLE_REVERSE | STYLE_BOLD, filter) + GAP;
	}
	if (!*filter || x + canvas_width(model->source) < right)
		canvas_text(canvas, x, 0, right - x - 1, STYLE_REVERSE, model->source);
	format_clock(model->now, clock);
	canvas_format(canvas, right, 0, STYLE_REVERSE | STYLE_BOLD, "%s%s", model->paused ? "PAUSED " : "", clock);
}

/* The legend gives the latest rates. */
static void name_series(struct chart_series *series, const struct top_model *model, bool out)
{
	const struct top_rates *rates = &model->rates;
	const struct value *latest = rates->seconds[(uint64_t)(rates->latest / SECOND) % TOP_SECONDS].rates;
	char bits[HUMAN_TEXT_SIZE], packets[HUMAN_TEXT_SIZE];

	human_format(&latest[TOP_BPS_IN + out], UNIT_BITS_PER_SECOND, bits);
	human_format(&latest[TOP_PPS_IN + out], UNIT_PER_SECOND, packets);
	snprintf(series->name, sizeof series->name, model->now - rates->latest < TOP_LATE ? "%s %.40s, %.40s" : "%s",
		 out ? "out" : "in", bits, packets);
}

static bool collect_rates(const struct top_model *model, const struct line_chart *line_chart, struct chart_data *data)
{
	size_t first = line_chart->unit == UNIT_PER_SECOND ? TOP_PPS_IN : TOP_BPS_IN;

	for (int64_t end = line_chart->from; end <= line_chart->to; end += SECOND) {
		const struct top_second *second = &model->rates.seconds[(uint64_t)(end / SECOND) % TOP_SECONDS];
		struct chart_series *series;

		if (second->end != end)
			continue;
		chart_data_begin(data, end, data->last == end - SECOND, second->quality);
		for (size_t out = 0; out < 2; out++) {
			if (second->rates[first + out].type == TYPE_NULL)
				continue;
			if (!chart_data_add(data, out, value_number(&second->rates[first + out]), &series))
				return false;
			if (series)
				name_series(series, model, out);
		}
	}
	return true;
}

/* A column is a second. */
static bool draw_chart(const struct top_model *model, struct canvas *canvas, int top, int height)
{
	enum top_measure order = top_model_settings(model)->order;
	struct chart_data *data = calloc(1, sizeof *data);
	int64_t to =
		model->now - model->rates.latest < TOP_LATE ? model->rates.latest : model->now - model->now % SECOND;
	struct line_chart line_chart = {
		.data = data,
		.unit = order == TOP_PPS || order == TOP_PACKETS ? UNIT_PER_SECOND : UNIT_BITS_PER_SECOND,
		.from = to - MIN(canvas->width - LINE_CHART_MARGIN - 1, TOP_SECONDS - 1) * SECOND,
		.to = to
	};

	if (!data)
		return false;

	bool good = collect_rates(model, &line_chart, data);

	if (good)
		line_chart_draw(&line_chart, canvas, top, height);
	chart_data_free(data);
	free(data);
	return good;
}

static void draw_tabs(const struct top_model *model, struct canvas *canvas, int y)
{
	const struct top_settings *settings = top_model_settings(model);
	const struct top_table *table = &model->table;
	bool late = table->answered && model->now - table->tick.end >= TOP_LATE;
	char state[128], clock[HUMAN_TEXT_SIZE];
	int x = 0;

	format_clock(table->tick.end, clock);
	if (table->answered)
		snprintf(state, sizeof state, "%s%s%s%.8s, %s ", late ? "" : "last ", top_windows[settings->window],
			 late ? " to " : "", late ? clock : "", quality_name(table->tick.quality));
	else
		snprintf(state, sizeof state, "last %s ", top_windows[settings->window]);

	int right = canvas->width - (int)strlen(state);

	for (int view = 0; view < TOP_VIEW_COUNT; view++) {
		if (view == settings->view)
			x = canvas_format(canvas, x, y, STYLE_REVERSE | STYLE_BOLD, "[%d %s]", view + 1,
					  top_views[view].name);
		else if (right >= 50)
			x = canvas_format(canvas, x, y, STYLE_PLAIN, " %d %s ", view + 1, top_views[view].name);
	}
	canvas_format(canvas, MAX(right, x + 1), y,
		      late || (table->answered && table->tick.quality) ? STYLE_YELLOW : STYLE_DIM, "%s", state);
}

/* The table's columns are the keys, the measures, and the grade of rows that are worse than short. */
struct columns {
	const struct top_view *view;
	size_t grade;                                      /* its place */
	int widths[TOP_KEY_LIMIT + TOP_MEASURE_COUNT + 1]; /* 0 for one that is left out */
};

static const struct heading_column *column_at(const struct columns *columns, size_t at)
{
	size_t keys = columns->view->key_count;

	return at < keys ? &columns->view->keys[at] : &top_measures[at - keys];
}

static void format_cell(const struct columns *columns, const struct top_row *row, size_t at, char text[HUMAN_TEXT_SIZE])
{
	if (at == columns->grade)
		human_format_grade(row->grade.quality > QUALITY_SHORT ? row->grade : GRADE(QUALITY_EXACT), text);
	else if (row->values[at].type == TYPE_NULL)
		snprintf(text, HUMAN_TEXT_SIZE, "-");
	else
		human_format(&row->values[at], column_at(columns, at)->unit, text);
}

static int total_width(const struct columns *columns)
{
	int total = 1 - GAP;

	for (size_t at = 0; at <= columns->grade; at++)
		total += columns->widths[at] ? columns->widths[at] + GAP : 0;
	return total;
}

/* On a narrow screen, the measures that are not sorted by are dropped first, and then the widest keys are cut. */
static struct columns fit_columns(const struct top_model *model, size_t end, int room)
{
	static const int usual[TOP_MEASURE_COUNT] = { 13, 9, 10,
						      8 }; /* minimum widths, so that the columns seldom move */
	const struct top_settings *settings = top_model_settings(model);
	const struct top_view *view = &top_views[settings->view];
	struct columns columns = { .view = view, .grade = view->key_count + TOP_MEASURE_COUNT };
	char text[HUMAN_TEXT_SIZE];

	for (size_t at = 0; at <= columns.grade; at++) {
		int *width = &columns.widths[at];

		if (at < columns.grade)
			*width = at < view->key_count ? (int)strlen(view->keys[at].name) : usual[at - view->key_count];
		for (size_t i = model->scrolled; i < end; i++) {
			format_cell(&columns, &model->table.rows[i], at, text);
			*width = MAX(*width, (int)strlen(text));
		}
	}
	for (size_t measure = TOP_MEASURE_COUNT; measure-- && total_width(&columns) > room;)
		if (measure != settings->order)
			columns.widths[view->key_count + measure] = 0;
	while (total_width(&columns) > room) {
		int *widest = columns.widths;

		for (size_t at = 1; at < view->key_count; at++)
			widest = columns.widths[at] > *widest ? &columns.widths[at] : widest;
		if (*widest == 1)
			break;
		--*widest;
	}
	return columns;
}

static int draw_cell(const struct columns *columns, size_t at, struct canvas *canvas, int x, int y, int style,
		     const char *text)
{
	int width = columns->widths[at];
	bool right = at < columns->grade && human_aligns_right(column_at(columns, at));

	if (!width)
		return x;
	canvas_text(canvas, x + (right ? MAX(width - canvas_width(text), 0) : 0), y, width, style, text);
	return x + width + GAP;
}

/* Addresses differ most at their ends, so one that is too wide loses its middle. */
static void keep_ends(char text[HUMAN_TEXT_SIZE], int width)
{
	int length = (int)strlen(text), head = (width - 1) / 3;
	char whole[HUMAN_TEXT_SIZE];

	if (length <= width || !width)
		return;
	memcpy(whole, text, length + 1);
	snprintf(text, HUMAN_TEXT_SIZE, "%.*s…%.32s", MIN(head, 32), whole, whole + length - (width - 1 - head));
}

static void draw_rows(const struct top_model *model, const struct columns *columns, size_t end, struct canvas *canvas,
		      int y)
{
	size_t sorted = columns->view->key_count + top_model_settings(model)->order;
	double most = 0;
	char text[HUMAN_TEXT_SIZE];

	for (size_t i = 0; i < model->table.count; i++)
		most = MAX(most, value_number(&model->table.rows[i].values[sorted]));
	for (size_t i = model->scrolled; i < end; i++, y++) {
		const struct top_row *row = &model->table.rows[i];
		int style = i == model->selected ? STYLE_REVERSE : STYLE_PLAIN, x = 1;

		canvas_repeat(canvas, 0, y, total_width(columns) + 1, style, ' ');
		canvas_repeat(canvas, 0, y, i == model->selected, style, '>');
		for (size_t at = 0; at <= columns->grade; at++) {
			format_cell(columns, row, at, text);
			keep_ends(text, columns->widths[at]);
			x = draw_cell(columns, at, canvas, x, y, at == columns->grade ? style | STYLE_YELLOW : style,
				      text);
		}
		if (most > 0 && canvas->width - x >= LEAST_BAR)
			canvas_bar(canvas, x, y, canvas->width - x, STYLE_CYAN, 0,
				   value_number(&row->values[sorted]) / most);
	}
}

static const char *why_empty(const struct top_model *model)
{
	if (!model->table.answered) /* time that is not watched gets no answer */
		return top_model_has_no_iface(model) ? "nothing is being watched" : "waiting for the first answer";
	if (model->table.tick.quality >= QUALITY_ESTIMATED)
		return "no rows, but packets may be missing";
	if (!top_model_is_watching(model))
		return "nothing is being watched";
	return *top_model_settings(model)->filter ? "no packets match" : "no packets";
}

static void draw_table(struct top_model *model, struct canvas *canvas, int top, int height)
{
	const struct top_settings *settings = top_model_settings(model);
	size_t count = model->table.count, page = model->page = MAX(height - 1, 1);

	model->scrolled = MIN(MIN(model->scrolled, model->selected), count > page ? count - page : 0);
	if (model->selected >= model->scrolled + page)
		model->scrolled = model->selected + 1 - page;

	size_t end = MIN(model->scrolled + page, count);
	struct columns columns = fit_columns(model, end, canvas->width);
	char name[HUMAN_TEXT_SIZE];
	int x = 1;

	for (size_t at = 0; at < columns.grade; at++) {
		bool sorts = at == columns.view->key_count + settings->order;

		snprintf(name, sizeof name, "%s%s",
			 !sorts                ? ""
			 : settings->ascending ? "▲"
					       : "▼",
			 column_at(&columns, at)->name);
		x = draw_cell(&columns, at, canvas, x, top, STYLE_BOLD, name);
	}
	draw_rows(model, &columns, end, canvas, top + 1);
	if (!count)
		canvas_format(canvas, 1, top + 1, STYLE_DIM, "%s", why_empty(model));
}

/* Breaks lines at blanks where it can. Returns the row after them. */
static int draw_wrapped(struct canvas *canvas, int y, int style, const char *text)
{
	char line[TOP_QUERY_SIZE];

	for (; *text; y++) {
		size_t length = 0, blank = 0, whole = strcspn(text, "\n");

		for (int width = 0; length < whole;) {
			size_t size = text_next(text + length, whole - length).size;

			blank = text[length] == ' ' ? length : blank;
			width += (int)text_width(text + length, size);
			if (width > canvas->width - 1) {
				length = blank ? blank : length;
				break;
			}
			length += size;
		}
		snprintf(line, sizeof line, "%.*s", (int)length, text);
		canvas_repeat(canvas, 0, y, canvas->width, STYLE_PLAIN, 0);
		canvas_format(canvas, 1, y, style, "%s", line);
		text += length + (text[length] == ' ' || text[length] == '\n');
	}
	return y;
}

static void draw_overlay(const struct top_model *model, struct canvas *canvas)
{
	char query[TOP_QUERY_SIZE];
	int y = 2;

	if (model->overlay == TOP_HELP) {
		for (const struct top_key_help *help = top_keys_help; help->keys; help++, y++) {
			canvas_format(canvas, 1, y, STYLE_BOLD, "%s", help->keys);
			canvas_format(canvas, 17, y, STYLE_PLAIN, "%s", help->meaning);
		}
		draw_wrapped(
			canvas, y + 1, STYLE_PLAIN,
			"A short answer is exact, but for only part of its window. An estimated one is from a sample. "
			"A partial one lacks the packets of the row (other).");
		return;
	}
	top_query_table(top_model_settings(model), query);
	y = draw_wrapped(canvas, draw_wrapped(canvas, y, STYLE_DIM, "-- The table"), STYLE_PLAIN, query);
	top_query_rates(top_model_settings(model), query);
	draw_wrapped(canvas, draw_wrapped(canvas, y + 1, STYLE_DIM, "-- The chart"), STYLE_PLAIN, query);
}

static void draw_message(const struct top_model *model, struct canvas *canvas)
{
	int lines = draw_wrapped(&(struct canvas){ .width = canvas->width }, 0, STYLE_PLAIN, model->message);

	draw_wrapped(canvas, MAX(canvas->height - 1 - lines, 1), STYLE_YELLOW | STYLE_BOLD, model->message);
}

/* Scrolls sideways to keep the cursor visible, and returns the cursor's column. */
static int draw_prompt(const struct top_model *model, struct canvas *canvas, int y)
{
	int x = canvas_format(canvas, 1, y, STYLE_BOLD, "WHERE") + 1;
	char before[TOP_FILTER_SIZE];
	size_t from = 0;

	snprintf(before, sizeof before, "%.*s", (int)model->cursor, model->filter_text);
	while (x + canvas_width(before + from) > canvas->width - 2)
		from += text_next(before + from, model->cursor - from).size;
	canvas_format(canvas, x, y, *model->filter_text ? STYLE_PLAIN : STYLE_DIM, "%s",
		      *model->filter_text ? model->filter_text + from
					  : "an address, a network, a port, a protocol or a condition");
	return x + canvas_width(before + from);
}

static void draw_hints(const struct top_model *model, struct canvas *canvas, int y)
{
	const struct top_key_help hints[] = {
		{ .keys = "q", .meaning = "quit" },
		{ .keys = "?", .meaning = "help" },
		{ .keys = "Esc", .meaning = model->depth || model->overlay ? "back" : NULL },
		{ .keys = "Enter", .meaning = "open" },
		{ .keys = "/", .meaning = "filter" },
		{ .keys = "s", .meaning = "sort" },
		{ .keys = "p", .meaning = model->paused ? "resume" : "pause" },
		{ .keys = "c", .meaning = "CQL" },
		{ .keys = "w", .meaning = "window" },
	};
	char place[64] = "";
	int x = 1;

	if (model->table.count > model->page && !model->overlay)
		snprintf(place, sizeof place, "%zu/%zu%s ", model->selected + 1, model->table.count,
			 model->table.count >= TOP_ROW_LIMIT ? "+" : "");

	int right = canvas->width - (int)strlen(place);

	canvas_format(canvas, right, y, STYLE_DIM, "%s", place);
	for (const struct top_key_help *hint = hints; hint < hints + LENGTH(hints); hint++) {
		if (!hint->meaning || x + (int)(strlen(hint->keys) + 1 + strlen(hint->meaning)) >= right)
			continue;
		x = canvas_format(canvas, x, y, STYLE_BOLD, "%s", hint->keys);
		x = canvas_format(canvas, x + 1, y, STYLE_PLAIN, "%s", hint->meaning) + GAP;
	}
}

bool top_draw(struct top_model *model, struct canvas *canvas, int *cursor)
{
	int last = canvas->height - 1,
	    chart = canvas->height >= CHART_FROM_HEIGHT ? MIN(canvas->height * 2 / 5, 16) : 0;
	int tabs = 1 + chart + (canvas->height >= 24);

	*cursor = -1;
	if (canvas->width < LEAST_WIDTH || canvas->height < LEAST_HEIGHT) {
		canvas_format(canvas, 0, 0, STYLE_PLAIN, "too small: needs %dx%d", LEAST_WIDTH, LEAST_HEIGHT);
		return true;
	}
	draw_title(model, canvas);
	if (model->overlay) {
		draw_overlay(model, canvas);
	} else {
		if (chart && !draw_chart(model, canvas, 1, chart))
			return false;
		draw_tabs(model, canvas, tabs);
		draw_table(model, canvas, tabs + 1, last - tabs - 1);
	}
	draw_message(model, canvas);
	canvas_repeat(canvas, 0, last, canvas->width, STYLE_PLAIN, 0);
	if (model->editing)
		*cursor = draw_prompt(model, canvas, last);
	else
		draw_hints(model, canvas, last);
	return true;
}
