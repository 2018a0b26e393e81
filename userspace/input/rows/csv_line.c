#include "userspace/input/rows/csv_line.h"

#include <string.h>

enum byte_kind { BYTE_OTHER, BYTE_STOP /* it ends a field that has no quotes */, BYTE_BLANK, BYTE_QUOTE };

enum { STOP_SPAN = 64 };

/* The separators and line ends that have not been passed among the 64 bytes from `start` on, a bit for each. */
struct stops {
	const char *start;
	uint64_t bits;
};

void csv_line_separate(struct csv_line *line, char separator)
{
	uint8_t *kinds = line->byte_kinds;

	memset(kinds, BYTE_OTHER, sizeof line->byte_kinds);
	kinds[' '] = kinds['\t'] = BYTE_BLANK;
	kinds['"'] = BYTE_QUOTE;
	kinds['\n'] = kinds['\r'] = kinds[(uint8_t)separator] = BYTE_STOP;
	line->separator = separator;
	line->separators = byte_block_of(separator);
}

static inline enum byte_kind kind_at(const struct csv_line *line, const char *at)
{
	return line->byte_kinds[(uint8_t)*at];
}

/* Which of 16 bytes are as in `others`, or a line end. */
static inline uint64_t find_in_block(const char *at, byte_block others)
{
	byte_block block = byte_block_at(at);

	return byte_block_bits((block == others) | (block == '\n') | (block == '\r'));
}

static inline struct stops stops_from(const char *start, byte_block separators)
{
	struct stops stops = { .start = start };

#pragma GCC unroll 4
	for (size_t i = 0; i < STOP_SPAN; i += BYTE_BLOCK_SIZE)
		stops.bits |= find_in_block(start + i, separators) << i;
	return stops;
}

static inline const char *pass_stop(struct stops *stops, byte_block separators)
{
	while (!stops->bits)
		*stops = stops_from(stops->start + STOP_SPAN, separators);

	const char *stop = stops->start + __builtin_ctzll(stops->bits);

	stops->bits &= stops->bits - 1;
	return stop;
}

static inline void pass_stops_before(struct stops *stops, const char *at, byte_block separators)
{
	if (at - stops->start < STOP_SPAN)
		stops->bits &= UINT64_MAX << (at - stops->start);
	else
		*stops = stops_from(at, separators);
}

static inline const char *skip_blanks(const struct csv_line *line, const char *at)
{
	while (kind_at(line, at) == BYTE_BLANK)
		at++;
	return at;
}

static inline const char *find_quote_or_line_end(const char *at)
{
	uint64_t bits;

	while (!(bits = find_in_block(at, byte_block_of('"'))))
		at += BYTE_BLOCK_SIZE;
	return at + __builtin_ctzll(bits);
}

/* Returns the closing quote, or `end`. */
static const char *take_quoted(struct csv_line *line, const char *start, const char *end, struct input_field *field,
			       size_t *used)
{
	const char *at = start;
	bool doubled = false;

	for (; (at = find_quote_or_line_end(at)) < end && (*at != '"' || at[1] == '"'); at++) {
		line->breaks += *at == '\n' || (*at == '\r' && at[1] != '\n');
		doubled |= *at == '"' || *at == '\r';
		at += *at == '"';
	}
	field_set(field, at == start ? FIELD_ABSENT : FIELD_TEXT, start, at - start);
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

/* It has no quotes, and no blanks before it. */
static inline void take_bare(const struct csv_line *line, const char *start, const char *stop,
			     struct input_field *field)
{
	while (stop > start && kind_at(line, stop - 1) == BYTE_BLANK)
		stop--;
	field_set(field, stop == start ? FIELD_ABSENT : FIELD_TEXT, start, stop - start);
	/* Beside semicolons a point may stand between thousands. */
	field_find_number(field, line->separator != ';');
}

enum csv_outcome csv_line_split(struct csv_line *line, const char *at, const char *end)
{
	size_t used = 0, count = 0, filled = 0;
	byte_block separators = line->separators;
	struct stops stops = stops_from(at, separators);

	line->breaks = 0;
	for (;; at++) {
		size_t place = count < line->room ? count : line->room;
		struct input_field *field = &line->fields[place];
		const char *start = at;
		bool empty;

		if (kind_at(line, start) < BYTE_BLANK || *(start = skip_blanks(line, start)) != '"') {
			at = pass_stop(&stops, separators);
			empty = at == start;
			if (!line->skipped || !line->skipped[place])
				take_bare(line, start, at, field);
		} else {
			line->count = count;
			at = take_quoted(line, start + 1, end, field, &used);
			if (at == end)
				return CSV_OPEN_QUOTE;
			at = skip_blanks(line, at + 1);
			if (kind_at(line, at) != BYTE_STOP)
				return CSV_AFTER_QUOTE;
			pass_stops_before(&stops, at, separators);
			pass_stop(&stops, separators);
			empty = field->form == FIELD_ABSENT;
		}
		count++;
		filled = empty ? filled : count;
		if (*at != line->separator)
			break;
	}
	line->count = count;
	line->filled = filled;
	line->stop = at;
	return at == end ? CSV_UNFINISHED : CSV_SPLIT;
}

bool csv_has_odd_quotes(const char *text, size_t size)
{
	const char *at = memchr(text, '"', size), *end = text + size;
	byte_block odd = { 0 }; /* by place in a block */

	if (!at)
		return false;
	for (; end - at >= BYTE_BLOCK_SIZE; at += BYTE_BLOCK_SIZE)
		odd ^= byte_block_at(at) == '"';

	uint64_t last = byte_block_bits(byte_block_at(at) == '"') & ((UINT64_C(1) << (end - at)) - 1);

	return __builtin_parityll(byte_block_bits(odd) ^ last);
}
