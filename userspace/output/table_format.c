/* The table format: aligned columns for people. Columns never get narrower, so that each answer lines up with the
 * next. */
#include <libsmartcols/libsmartcols.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/output/formats.h"
#include "userspace/output/human_values.h"
#include "userspace/output/safe_text.h"
#include "userspace/output/terminal.h"

/* A longer answer is aligned and printed in pages, which bounds the memory that it takes. */
enum { PAGE_ROWS = 4096, PAGE_TEXT_BYTES = 1 << 20 };

struct table {
	struct printer printer;
	struct libscols_table *page; /* the rows that are not printed yet */
	size_t page_rows, page_text_bytes;
	/* The page's first line, which is never printed. Its cells are blanks, as wide as each column has been so far.
	 * It sets minimum widths, because libsmartcols takes width hints only when fitting a terminal. */
	struct libscols_line *ruler;

	bool provisional;
	size_t rows;                 /* of this answer so far */
	bool continued;              /* some of them are printed */
	struct terminal_size screen; /* for a provisional answer */
	struct human_window window;
	int window_decimals;

	/* What is on the screen. */
	bool headed;
	size_t headed_width;
	size_t previous_rows;
	char day[HUMAN_TEXT_SIZE];
};

static bool set_ruler(struct table *table, size_t column, size_t width)
{
	char *blanks;

	return asprintf(&blanks, "%*s", (int)width, "") >= 0 &&
	       scols_line_refer_data(table->ruler, column, blanks) == 0;
}

static bool add_column(struct table *table, const char *name, size_t width, bool right)
{
	size_t column = scols_table_get_ncols(table->page);
	char *shown = text_escaped(name, strlen(name));
	bool ok = shown && scols_table_new_column(table->page, shown, 0, right ? SCOLS_FL_RIGHT : 0);

	free(shown);
	return ok && set_ruler(table, column, width);
}

static bool open_table(struct printer *printer)
{
	struct table *table = CONTAINER_OF(printer, struct table, printer);
	const struct heading *heading = printer->heading;

	table->page = scols_new_table();
	table->ruler = table->page ? scols_table_new_line(table->page, NULL) : NULL;
	if (!table->ruler || scols_table_set_column_separator(table->page, "  ") < 0)
		return false;
	/* Fitting a terminal would cut values off. Encoding is off because the cells are already escaped. */
	scols_table_set_termforce(table->page, SCOLS_TERMFORCE_NEVER);
	scols_table_enable_noencoding(table->page, true);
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
	scols_ref_line(table->ruler);
	scols_table_remove_lines(table->page);
	scols_table_add_line(table->page, table->ruler); /* cannot fail, because the line already has its cells */
	scols_unref_line(table->ruler);
	table->page_rows = table->page_text_bytes = 0;
}

/* Makes the widths of the page just laid out the minimum for later pages, and adds them to `sum`. */
static bool keep_widths(struct table *table, size_t *sum)
{
	for (size_t i = 0; i + 1 < scols_table_get_ncols(table->page); i++) {
		size_t width = scols_column_get_width(scols_table_get_column(table->page, i));

		if (!set_ruler(table, i, width))
			return false;
		*sum += width;
	}
	return true;
}

/* The length of the first line without its padding. Moves past that line. */
static size_t take_line(const char **lines)
{
	const char *line = *lines, *end = strchrnul(line, '\n');

	*lines = *end ? end + 1 : end;
	while (end > line && end[-1] == ' ')
		end--;
	return end - line;
}

static void print_line(FILE *file, const char **lines)
{
	const char *line = *lines;

	fwrite_unlocked(line, 1, take_line(lines), file);
	putc_unlocked('\n', file);
}

/* Lines that scroll off the screen cannot be erased, so a provisional line is drawn only if it fits. */
static bool draw_line(struct table *table, const char **lines)
{
	const char *rest = *lines;
	size_t width = text_width(*lines, take_line(&rest));
	size_t height = width ? (width + table->screen.columns - 1) / table->screen.columns : 1;

	if (table->printer.drawn + height + 2 > table->screen.rows) /* the footer and the cursor take a row each */
		return false;
	print_line(table->printer.file, lines);
	table->printer.drawn += height;
	return true;
}

static void draw_provisional(struct table *table, const char *header, const char *rows)
{
	FILE *file = table->printer.file;
	size_t shown = 0;
	char footer[64] = "(so far)";

	terminal_erase(file, &table->printer.drawn);
	if (draw_line(table, &header))
		while (shown < table->page_rows && draw_line(table, &rows))
			shown++;
	if (shown < table->rows)
		snprintf(footer, sizeof footer, "(so far: %zu of %zu rows)", shown, table->rows);
	fprintf(file, "%.*s\n", (int)table->screen.columns, footer);
	table->printer.drawn++;
	fflush(file);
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

static void print_final(struct table *table, const char *header, const char *rows, size_t width)
{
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
		print_line(file, &header);
		table->headed = true;
		table->headed_width = width;
	}
	for (size_t i = 0; i < table->page_rows; i++)
		print_line(file, &rows);
	table->continued = true;
}

static bool print_page(struct table *table)
{
	char *text = NULL;
	size_t width = 0;
	bool ok = scols_print_table_to_string(table->page, &text) == 0 && keep_widths(table, &width);

	if (ok) {
		const char *rows = text;

		take_line(&rows); /* the header */
		take_line(&rows); /* the ruler */
		if (table->provisional)
			draw_provisional(table, text, rows);
		else
			print_final(table, text, rows, width);
	}
	free(text);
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

static bool set_cell(struct table *table, struct libscols_line *line, size_t at, const struct value *value,
		     enum unit unit)
{
	char text[HUMAN_TEXT_SIZE];

	if (value->type == TYPE_TEXT) {
		char *shown = text_escaped(value->text.bytes, value->text.length);

		table->page_text_bytes += value->text.length;
		return shown && scols_line_refer_data(line, at, shown) == 0;
	}
	human_format(value, unit, text);
	return scols_line_set_data(line, at, text) == 0;
}

static bool add_line(struct table *table, const struct value *values, struct grade grade)
{
	const struct heading *heading = table->printer.heading;
	struct libscols_line *line = scols_table_new_line(table->page, NULL);
	size_t at = 0;
	char mark[HUMAN_TEXT_SIZE];

	if (!line)
		return false;
	table->page_rows++;
	if (heading->windowed && (scols_line_set_data(line, at++, table->window.start) < 0 ||
				  scols_line_set_data(line, at++, table->window.end) < 0))
		return false;
	for (size_t i = 0; i < heading->count; i++)
		if (!set_cell(table, line, at++, &values[i], heading->columns[i].unit))
			return false;
	if (grade.quality == QUALITY_EXACT)
		return true;
	human_format_grade(grade, mark);
	return scols_line_set_data(line, at, mark) == 0;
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
	scols_unref_table(CONTAINER_OF(printer, struct table, printer)->page);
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
