/* The records of CSV: a header, then a line each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/csv_layout.h"
#include "userspace/input/rows/records.h"

struct csv {
	struct records records;
	struct csv_line line;
	struct csv_layout layout;
	size_t width;       /* the fields that a line must have */
	const char *latest; /* where the latest record begins */
	struct input_field split[SCHEMA_COLUMN_LIMIT + 1], declared[SCHEMA_COLUMN_LIMIT];
	size_t places[SCHEMA_COLUMN_LIMIT];
	bool skipped[SCHEMA_COLUMN_LIMIT + 1]; /* of `split` */
	char unquoted[RECORD_SIZE_LIMIT];
};

static void pass_line_end(struct csv *csv, const char *stop)
{
	struct text_reader *text = csv->records.text;

	csv->records.at.after_return = *stop == '\r';
	csv->records.at.line++;
	text->next = stop + (stop != text->end);
}

/* A bad line's quotes cannot be trusted, so the next record starts on the next line. */
static enum record_status drop_line(struct csv *csv, enum csv_outcome outcome, struct error *error)
{
	struct text_reader *text = csv->records.text;
	bool quoted = outcome == CSV_OPEN_QUOTE || outcome == CSV_AFTER_QUOTE;

	csv->records.column = quoted ? csv->line.count + 1 : 1;
	if (!text_reader_skip_line(text, error))
		return RECORD_FAILED;
	pass_line_end(csv, text->next);
	if (quoted)
		error_set(error, ERROR_INCOMPLETE,
			  "a quote opens the field but none ends it; write a quote within quotes as \"\"");
	else
		records_refuse_line(error);
	return RECORD_BAD;
}

/* It looks one byte past the limit for a line and no further, so that what is said of a line that is too long does not
 * depend on how much has been read ahead. */
static inline enum csv_outcome split_within_limit(struct csv_line *line, struct text_reader *text)
{
	if (text_reader_left(text) <= RECORD_SIZE_LIMIT)
		return csv_line_split(line, text->next, text->end);

	char *end = text->buffer + (text->next - text->buffer) + RECORD_SIZE_LIMIT + 1, hidden = *end;

	*end = '\n';

	enum csv_outcome outcome = csv_line_split(line, text->next, end);

	*end = hidden;
	return outcome;
}

/* The next line that is not empty. */
static inline __attribute__((always_inline)) enum record_status split_line(struct csv *csv, struct error *error)
{
	struct text_reader *text = csv->records.text;
	struct csv_line *line = &csv->line;

	for (;;) {
		if (csv->records.at.after_return && text->next != text->end) {
			text->next += *text->next == '\n';
			csv->records.at.after_return = false;
		}

		enum csv_outcome outcome = split_within_limit(line, text);

		csv->records.line = csv->records.at.line;
		if (outcome != CSV_SPLIT) {
			if (outcome != CSV_AFTER_QUOTE && !text->ended && text_reader_left(text) <= RECORD_SIZE_LIMIT) {
				if (!text_reader_more(text, error))
					return RECORD_FAILED;
				continue;
			}
			if (text->next == text->end)
				return RECORD_END;
			if (outcome != CSV_UNFINISHED)
				return drop_line(csv, outcome, error);
		}
		if (line->stop - text->next > RECORD_SIZE_LIMIT)
			return drop_line(csv, outcome, error);
		csv->latest = text->next;
		csv->records.at.line += line->breaks;
		pass_line_end(csv, line->stop);
		if (line->filled)
			return RECORD_READ;
	}
}

/* A row may begin with `#` too. So a comment is a line that does not fit as a row, or whose network is commented out.
 */
static bool is_comment(const struct csv *csv)
{
	const struct input_field *first = csv->split;

	if (first->form != FIELD_TEXT || *first->bytes != '#')
		return false;

	struct input_field rest = field_of(FIELD_TEXT, first->bytes + 1, first->length - 1);

	return csv->line.count < csv->width || (csv->line.filled > csv->width && *rest.bytes == ' ') ||
	       field_is_network(&rest);
}

static enum record_status next(struct records *records, struct error *error)
{
	struct csv *csv = CONTAINER_OF(records, struct csv, records);
	enum record_status status;

	do
		status = split_line(csv, error);
	while (records->comments && status == RECORD_READ && is_comment(csv));
	if (status != RECORD_READ)
		return status;
	if (csv->line.count < csv->width || csv->line.filled > csv->width) {
		size_t count = csv->line.count < csv->width ? csv->line.count : csv->line.filled;

		records->column = (count < csv->width ? count : csv->width) + 1;
		error_set(error, ERROR_INCOMPLETE, "the line has %zu field%s, not %zu", count, count == 1 ? "" : "s",
			  csv->width);
		return RECORD_BAD;
	}
	for (size_t i = 0; records->fields == csv->declared && i < records->declared->count; i++)
		if (!records->skipped[i])
			csv->declared[i] = csv->split[csv->places[i]];
	return RECORD_READ;
}

/* The first field shows whether a line is a comment. */
static void apply_skipped(struct records *records)
{
	struct csv *csv = CONTAINER_OF(records, struct csv, records);

	memset(csv->skipped, true, sizeof csv->skipped);
	for (size_t i = 0; i < records_width(records); i++)
		csv->skipped[records->declared ? csv->places[i] : i] &= records->skipped[i];
	csv->skipped[0] &= !records->comments;
	csv->line.skipped = csv->skipped;
}

static enum record_status next_of_none(struct records *records, struct error *error)
{
	(void)records, (void)error;
	return RECORD_END;
}

/* Leaves the header, if there is one, split, but for the fields that are skipped. */
static bool restart(struct records *records, struct error *error)
{
	struct csv *csv = CONTAINER_OF(records, struct csv, records);
	struct text_reader *text = records->text;

	while (text_reader_left(text) < csv->layout.start && !text->ended)
		if (!text_reader_more(text, error))
			return false;
	if (text_reader_left(text) >= csv->layout.start) {
		text->next += csv->layout.start;
		csv->records.at.line = csv->layout.line;
		csv->records.at.after_return = false;

		enum record_status status = csv->layout.no_header ? RECORD_READ : split_line(csv, error);

		if (status == RECORD_READ || status == RECORD_FAILED)
			return status == RECORD_READ;
	}
	return error_set(error, ERROR_RUNTIME, "%s, line %" PRIu64 ": the header is too long, or has changed",
			 text->bytes.name, csv->layout.line);
}

static const char *mark(struct records *records)
{
	struct csv *csv = CONTAINER_OF(records, struct csv, records);

	csv->layout = (struct csv_layout){ .no_header = true, .line = records->line };
	return csv->latest;
}

/* A column with no name is called by its number, and so is one whose name is taken: a, a_2. */
static bool add_field_name(struct csv *csv, size_t column, struct error *error)
{
	struct field_names *field_names = &csv->records.field_names;
	const char *file = csv->records.text->bytes.name;
	struct input_field field = field_trimmed(csv->split[column]);
	char name[FIELD_NAME_SIZE_LIMIT + 32];
	size_t place;

	if (!field_is_text(&field))
		return error_set(error, ERROR_RUNTIME,
				 "%s, line %" PRIu64
				 ": this is not CSV, JSON Lines or XML in UTF-8; if it is text, convert it with iconv",
				 file, csv->layout.line);
	if (field.length)
		snprintf(name, sizeof name, "%.*s", (int)field.length, field.bytes);
	else
		snprintf(name, sizeof name, "column%zu", column + 1);
	while (field_names_add(field_names, name, file, &place, error)) {
		if (place == column)
			return true;
		snprintf(name + strlen(name), sizeof name - strlen(name), "_%zu", column + 1);
	}
	return false;
}

static bool place_declared(struct csv *csv, size_t column, struct error *error)
{
	const struct records *records = &csv->records;
	const char *choices[FIELD_NAME_CHOICES];
	size_t count = field_names_choices(records->declared, column, choices);

	for (size_t i = 0; i < count; i++) {
		csv->places[column] = field_names_find(&records->field_names, choices[i]);
		if (csv->places[column] != FIELD_NAME_NONE)
			return true;
	}
	return error_set(error, ERROR_RUNTIME, "%s, line %" PRIu64 ": the header lacks the declared column '%s'",
			 records->text->bytes.name, csv->layout.line, records->declared->columns[column].name);
}

static bool read_header(struct csv *csv, struct error *error)
{
	const struct schema *declared = csv->records.declared;
	const char *file = csv->records.text->bytes.name;

	if (csv->layout.no_header && csv->layout.spaced && !declared)
		return error_set(error, ERROR_RUNTIME,
				 "%s, line %" PRIu64 ": this is a row, not a header, and blanks part no columns; put "
				 "commas or tabs between them, and a line of their names above",
				 file, csv->layout.line);
	if (csv->layout.no_header && !declared)
		return error_set(error, ERROR_RUNTIME,
				 "%s, line %" PRIu64 ": this is a row, not a header; put a line of column names above "
				 "it, or name the columns with CREATE STREAM",
				 file, csv->layout.line);
	if (!restart(&csv->records, error))
		return false;
	if (csv->layout.no_header) {
		for (; csv->width < declared->count; csv->width++)
			csv->places[csv->width] = csv->width;
		return true;
	}
	csv->width = csv->line.filled;
	if (csv->width > SCHEMA_COLUMN_LIMIT)
		return error_set(error, ERROR_RUNTIME, "%s has more than %d columns", file, SCHEMA_COLUMN_LIMIT);
	for (size_t i = 0; i < csv->width; i++)
		if (!add_field_name(csv, i, error))
			return false;
	for (size_t i = 0; declared && i < declared->count; i++)
		if (!place_declared(csv, i, error))
			return false;
	return true;
}

/* A line end that follows an odd number of quotes is within a field, unless one of them is stray. */
static size_t cut(const struct records *records, const char *text, size_t size, struct record_place *place)
{
	size_t whole = records_cut_at_line(records, text, size, place), end = whole;
	bool within = csv_has_odd_quotes(text, whole);

	while (within && end > whole / 2) {
		size_t start = records_cut_at_line(records, text, end - 1, place);

		within ^= csv_has_odd_quotes(text + start, end - start);
		end = start;
	}
	return within || !end ? whole : end;
}

static void close_csv(struct records *records)
{
	field_names_free(&records->field_names);
	free(CONTAINER_OF(records, struct csv, records));
}

static struct records *fork_csv(const struct records *records, struct text_reader *chunk);

/* The struct is large and mostly stays untouched, so it is not assigned as a whole. NULL without memory. */
static struct csv *make_csv(struct text_reader *text, const struct schema *declared)
{
	struct csv *csv = calloc(1, sizeof *csv);

	if (!csv)
		return NULL;

	struct records *records = &csv->records;

	records->next = next;
	records->apply_skipped = apply_skipped;
	records->restart = restart;
	records->mark = mark;
	records->fork = fork_csv;
	records->cut = cut;
	records->close = close_csv;
	records->text = text;
	records->declared = declared;
	records->field_names.loose = declared;
	records->fields = declared ? csv->declared : csv->split;
	records->places = declared ? csv->places : NULL;
	csv->line = (struct csv_line){ .unquoted = csv->unquoted,
				       .unquoted_size = sizeof csv->unquoted,
				       .fields = csv->split,
				       .room = SCHEMA_COLUMN_LIMIT };
	return csv;
}

static struct records *fork_csv(const struct records *records, struct text_reader *chunk)
{
	const struct csv *parent = CONTAINER_OF(records, struct csv, records);
	struct csv *csv = make_csv(chunk, records->declared);

	if (!csv)
		return NULL;
	csv->records.parent = records;
	csv->records.semicolons = records->semicolons;
	csv->records.comments = records->comments;
	csv->width = parent->width;
	memcpy(csv->places, parent->places, records_width(records) * sizeof *csv->places);
	csv_line_separate(&csv->line, parent->line.separator);
	return &csv->records;
}

struct records *csv_records_open(struct text_reader *text, const struct schema *declared, struct error *error)
{
	struct csv *csv = make_csv(text, declared);

	if (!csv) {
		error_no_memory(error);
		return NULL;
	}

	struct records *records = &csv->records;
	bool good = csv_layout_find(text, &csv->line, &csv->layout, error);

	if (good && csv->layout.empty) {
		records->next = next_of_none;
		records->fork = NULL;
		csv->layout.no_header = true;
	} else if (!good || !read_header(csv, error)) {
		close_csv(records);
		return NULL;
	}
	records->semicolons = csv->line.separator == ';';
	if (csv->layout.titled)
		snprintf(records->remark, sizeof records->remark,
			 "line %" PRIu64 " is taken as the header, and the text above it is left out",
			 csv->layout.line);
	return records;
}
