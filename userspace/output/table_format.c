/* The table format: aligned columns for people. Columns never get narrower, so that each answer lines up with the
 * next. */
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/output/formats.h"
#include "userspace/output/human_values.h"
#include "userspace/output/safe_text.h"
#include "userspace/output/terminal.h"
#include "userspace/output/text_grid.h"

/* A longer answer is aligned and printed in pages, which bounds the memory that it takes. */
enum { PAGE_ROWS = 4096, PAGE_TEXT_BYTES = 1 << 20 };

struct table {
	struct printer printer;
	struct text_grid page; /* the rows that are not printed yet */
	size_t page_rows, page_text_bytes;

	bool provisional;
	size_t rows;                 /* of this answer so far */
	bool continued;              /* some of them are printed */
	struct terminal_size screen; /* for a provisional answer */
	struct human_window window;
	int window_decimals;
	struct human_second second;

	/* What is on the screen. */
	bool headed;
	size_t headed_width;
	size_t previous_rows;
	char day[HUMAN_TEXT_SIZE];
};

static bool add_column(struct table *table, const char *name, size_t width, bool right)
{
	char *shown = text_escaped(name, strlen(name));
	bool ok = shown && text_grid_add_column(&table->page, shown, width, right);

	free(shown);
	return ok;
}

static bool open_table(struct printer *printer)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);
	const struct heading *heading = printer->heading;

	if (heading->windowed &&
	    !(add_column(table, "window_start", 0, false) && add_column(table, "window_end", 0, false)))
		return false;
	for (size_t i = 0; i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];

		if (!add_column(table, column->name, heading->streamed ? human_usual_width(column) : 0,
				human_aligns_right(column)))
			return false;
	}
	return add_column(table, "", 0, false); /* marks the rows that are not exact */
}

static void empty_page(struct table *table)
{
	text_grid_clear(&table->page);
	table->page_rows = table->page_text_bytes = 0;
}

/* Without the column of marks. */
static size_t page_width(const struct table *table)
{
	size_t width = 0;

	for (size_t i = 0; i + 1 < table->page.column_count; i++)
		width += table->page.columns[i].width;
	return width;
}

static void print_line(FILE *file, const char *line, size_t size)
{
	fwrite_unlocked(line, 1, size, file);
	putc_unlocked('\n', file);
}

/* Lines that scroll off the screen cannot be erased, so a provisional line is drawn only if it fits. */
static bool draw_line(struct table *table, const char *line, size_t size)
{
	size_t width = text_width(line, size);
	size_t height = width ? (width + table->screen.columns - 1) / table->screen.columns : 1;

	if (table->printer.drawn + height + 2 > table->screen.rows) /* the footer and the cursor take a row each */
		return false;
	print_line(table->printer.file, line, size);
	table->printer.drawn += height;
	return true;
}

static bool draw_provisional(struct table *table)
{
	FILE *file = table->printer.file;
	size_t shown = 0;
	char footer[64] = "(so far)";

	terminal_erase(file, &table->printer.drawn);
	for (size_t row = 0, size; row <= table->page_rows; shown = row++) {
		const char *line = text_grid_line(&table->page, row, &size);

		if (!line)
			return false;
		if (!draw_line(table, line, size))
			break;
	}
	if (shown < table->rows)
		snprintf(footer, sizeof footer, "(so far: %zu of %zu rows)", shown, table->rows);
	fprintf(file, "%.*s\n", (int)table->screen.columns, footer);
	table->printer.drawn++;
	fflush(file);
	return true;
}

/* Windows of one row each read best as one list; larger ones each get a header. */
static bool wants_header(const struct table *table, bool new_day, size_t width)
{
	if (!table->headed)
		return true;
	if (table->printer.heading->streamed || table->continued)
		return false;
	return new_day || width != table->headed_width || table->rows > 1 || table->previous_rows > 1;
}

static bool print_final(struct table *table)
{
	size_t width = page_width(table);
	FILE *file = table->printer.file;
	bool new_day = table->page_rows && strcmp(table->day, table->window.day) != 0;
	bool heads = wants_header(table, new_day, width);

	terminal_erase(file, &table->printer.drawn);
	if (heads && table->headed)
		fputc('\n', file);
	if (new_day) {
		memcpy(table->day, table->window.day, sizeof table->day);
		text_write(file, table->day, strlen(table->day));
		fputc('\n', file);
	}
	if (heads) {
		table->headed = true;
		table->headed_width = width;
	}
	for (size_t row = !heads, size; row <= table->page_rows; row++) {
		const char *line = text_grid_line(&table->page, row, &size);

		if (!line)
			return false;
		print_line(file, line, size);
	}
	table->continued = true;
	return true;
}

static bool print_page(struct table *table)
{
	bool ok = table->provisional ? draw_provisional(table) : print_final(table);

	empty_page(table);
	return ok;
}

/* Plain rows arrive a few at a time. They are held until a page is full or is flushed, so that more of them line up. */
static bool print_held(struct printer *printer)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);

	return !printer->heading->streamed || !table->page_rows || print_page(table);
}

static bool begin_answer(struct printer *printer, const struct tick *tick)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);
	struct human_window window = { 0 };

	if (printer->heading->windowed)
		human_format_window(tick->start, tick->end, &table->window_decimals, &window);
	if (strcmp(window.day, table->window.day) != 0 && !print_held(printer))
		return false;
	table->window = window;
	table->provisional = tick->provisional;
	table->rows = 0;
	table->continued = false;
	if (tick->provisional)
		table->screen = terminal_size(printer->file);
	return true;
}

static bool add_string(struct table *table, const char *text)
{
	return text_grid_add_cell(&table->page, text, strlen(text));
}

static bool add_text(struct table *table, const char *bytes, size_t length)
{
	table->page_text_bytes += length;
	if (text_plain_length(bytes, length) == length)
		return text_grid_add_cell(&table->page, length ? bytes : "", length);

	char *shown = text_escaped(bytes, length);
	bool ok = shown && add_string(table, shown);

	free(shown);
	return ok;
}

static bool add_value(struct table *table, const struct value *value, enum unit unit)
{
	char text[HUMAN_TEXT_SIZE];

	if (value->type == TYPE_TEXT)
		return add_text(table, value->text.bytes, value->text.length);
	if (value->type == TYPE_TIME)
		human_format_time(value->integer, &table->second, text);
	else
		human_format(value, unit, text);
	return add_string(table, text);
}

static bool add_line(struct table *table, const struct value *values, struct grade grade)
{
	const struct heading *heading = table->printer.heading;
	char mark[HUMAN_TEXT_SIZE];

	if (heading->windowed && !(add_string(table, table->window.start) && add_string(table, table->window.end)))
		return false;
	for (size_t i = 0; i < heading->count; i++)
		if (!add_value(table, &values[i], heading->columns[i].unit))
			return false;
	human_format_grade(grade, mark);
	if (!add_string(table, mark))
		return false;
	table->page_rows++;
	return true;
}

static bool page_is_full(const struct table *table)
{
	return table->page_rows >= PAGE_ROWS || table->page_text_bytes >= PAGE_TEXT_BYTES;
}

static bool add_row(struct printer *printer, const struct value *values, struct grade grade)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);

	table->rows++;
	if (table->provisional)
		return table->rows > table->screen.rows || page_is_full(table) || add_line(table, values, grade);
	return add_line(table, values, grade) && (!page_is_full(table) || print_page(table));
}

static bool end_answer(struct printer *printer)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);

	if (table->provisional)
		return print_page(table);
	if (!printer->heading->streamed && table->page_rows && !print_page(table))
		return false;
	terminal_erase(printer->file, &printer->drawn);
	if (table->rows)
		table->previous_rows = table->rows;
	return true;
}

static bool ensure_header(struct printer *printer)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);

	empty_page(table);
	table->provisional = false;
	return table->headed || print_page(table);
}

static void close_table(struct printer *printer)
{
	text_grid_free(&CONTAINER_OF(printer, struct table, printer)->page);
}

const struct output_format table_format = {
	.name = "table",
	.state_size = sizeof(struct table),
	.redraws = true,
	.open = open_table,
	.begin = begin_answer,
	.row = add_row,
	.end = end_answer,
	.flush = print_held,
	.ensure_header = ensure_header,
	.close = close_table,
};
