#include "userspace/input/rows/csv_line.h"

#include <string.h>

void csv_line_separate(struct csv_line *line, char separator)
{
	memset(line->stops, 0, sizeof line->stops);
	line->stops['\n'] = line->stops['\r'] = line->stops[(uint8_t)separator] = true;
	line->separator = separator;
}

static const char *skip_blanks(const struct csv_line *line, const char *at)
{
	while ((*at == ' ' || *at == '\t') && *at != line->separator)
		at++;
	return at;
}

/* Returns the closing quote, or `end`. */
static const char *take_quoted(struct csv_line *line, const char *start, const char *end, struct input_field *field,
			       size_t *used)
{
	const char *at = start;
	bool doubled = false;

	for (; at < end && (*at != '"' || at[1] == '"'); at++) {
		line->breaks += *at == '\n' || (*at == '\r' && at[1] != '\n');
		doubled |= *at == '"' || *at == '\r';
		at += *at == '"';
	}
	*field = field_of(at == start ? FIELD_ABSENT : FIELD_TEXT, start, at - start);
	if (doubled && field->length <= line->unquoted_size - *used) {
		char *to = line->unquoted + *used;

		field->bytes = to;
		for (const char *from = start; from < at; from++) {
			from += *from == '"' || (*from == '\r' && from[1] == '\n');
			*to++ = *from == '\r' ? '\n' : *from;
		}
		field->length = to - field->bytes;
		*used += field->length;
	}
	return at;
}

/* Returns the field's end, or NULL within quotes. */
static const char *take_text(struct csv_line *line, const char *at, const char *end, struct input_field *field,
			     size_t *used)
{
	const char *start = at = skip_blanks(line, at);

	if (*at == '"') {
		at = take_quoted(line, at + 1, end, field, used);
		return at == end ? NULL : skip_blanks(line, at + 1);
	}
	while (!line->stops[(uint8_t)*at])
		at++;

	const char *last = at;

	while (last > start && (last[-1] == ' ' || last[-1] == '\t'))
		last--;
	*field = field_of(last == start ? FIELD_ABSENT : FIELD_TEXT, start, last - start);
	return at;
}

enum csv_outcome csv_line_split(struct csv_line *line, const char *at, const char *end)
{
	struct input_field *field = line->fields, *spare = field + line->room;
	size_t used = 0, count = 0, filled = 0;
	char separator = line->separator;

	line->breaks = 0;
	for (;; at++, field += field != spare) {
		const char *stop = csv_take_number(at, separator, field);

		if (!stop || !line->stops[(uint8_t)*stop]) {
			stop = take_text(line, at, end, field, &used);
			if (!stop || !line->stops[(uint8_t)*stop]) {
				line->count = count;
				return stop ? CSV_AFTER_QUOTE : CSV_OPEN_QUOTE;
			}
		}
		at = stop;
		count++;
		if (field->form != FIELD_ABSENT)
			filled = count;
		if (*at != separator)
			break;
	}
	line->count = count;
	line->filled = filled;
	line->stop = at;
	return at == end ? CSV_UNFINISHED : CSV_SPLIT;
}
