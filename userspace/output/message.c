#include "userspace/output/message.h"

#include <errno.h>
#include <string.h>

#include "userspace/output/safe_text.h"
#include "userspace/output/terminal.h"

enum {
	LEAST_ROOM = 20,
	ROOM_IN_A_FILE = 200, /* the columns of a query's line to show when the output is not a terminal */
};

#define ELLIPSIS "..."

void message_print(FILE *file, const char *message)
{
	fprintf(file, "%s: ", program_invocation_short_name);
	text_write(file, message, strlen(message));
	fputc('\n', file);
}

/* Advances past one character, and returns its width. A tab is shown as one space, so that the caret's column is
 * known. */
static size_t step(const char **at, const char *end)
{
	const char *character = *at;

	*at += text_next(character, end - character).size;
	return *character == '\t' ? 1 : text_width(character, *at - character);
}

static size_t width_of(const char *from, const char *to)
{
	size_t width = 0;

	while (from < to)
		width += step(&from, to);
	return width;
}

static void print_range(FILE *file, const char *from, const char *to)
{
	for (const char *tab; (tab = memchr(from, '\t', to - from)); from = tab + 1) {
		text_write(file, from, tab - from);
		fputc(' ', file);
	}
	text_write(file, from, to - from);
}

/* Prints as much of a line as fits in `room` columns, and marks it from `place` to `place_end`. */
static void print_excerpt(FILE *file, const char *line, const char *end, const char *place, const char *place_end,
			  size_t indent, size_t room)
{
	const char *from = line, *to = end;
	size_t before = width_of(line, place), after = width_of(place, end);

	if (before + after >= room) {
		room -= 2 * strlen(ELLIPSIS);
		while (before > room / 2 && before + after >= room && from < place)
			before -= step(&from, place);
		to = place;
		for (size_t used = before; to < end && used < room;)
			used += step(&to, end);
	}
	fputs(from > line ? ELLIPSIS : "", file);
	print_range(file, from, to);
	fputs(to < end ? ELLIPSIS : "", file);

	size_t column = indent + (from > line ? strlen(ELLIPSIS) : 0) + before;

	fprintf(file, "\n%*s^", (int)column, "");
	for (size_t marks = width_of(place, place_end < to ? place_end : to); marks > 1; marks--)
		fputc('~', file);
	fputc('\n', file);
}

/* The first CR or LF, or NULL. */
static const char *find_line_end(const char *at, const char *end)
{
	while (at < end && *at != '\n' && *at != '\r')
		at++;
	return at < end ? at : NULL;
}

static void print_place(FILE *file, struct span span, const char *query, size_t length)
{
	/* An error at the very end is shown on the last line that is not empty. */
	while (length && (query[length - 1] == '\n' || query[length - 1] == '\r'))
		length--;

	const char *query_end = query + length;
	const char *place = span.start < length ? query + span.start : query_end;
	const char *line = query, *end = find_line_end(place, query_end);
	size_t number = 1;

	for (const char *newline; (newline = find_line_end(line, place)); line = newline + 1)
		number += *newline == '\n' || newline[1] != '\n';

	int indent = end || number > 1 ? fprintf(file, "  line %zu: ", number) : fprintf(file, "  ");
	size_t columns = terminal_can_redraw(file) ? terminal_size(file).columns : ROOM_IN_A_FILE;

	if (indent < 0)
		return;
	if (!end)
		end = query_end;
	print_excerpt(file, line, end, place, span.length < (size_t)(end - place) ? place + span.length : end, indent,
		      columns > (size_t)indent + LEAST_ROOM ? columns - indent : LEAST_ROOM);
}

void message_print_error(FILE *file, const struct error *error, const char *query, size_t length)
{
	message_print(file, error->message);
	if (error->located && query)
		print_place(file, error->span, query, length);
}
