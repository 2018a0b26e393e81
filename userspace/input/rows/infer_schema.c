#include "userspace/input/rows/infer_schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/infer_type.h"

/* The most of a pipe that is held back to find its types. */
enum { PIPE_ROWS = 10000, PIPE_BYTES = 4 << 20 };

enum format { FORMAT_UNKNOWN, FORMAT_CSV, FORMAT_JSON, FORMAT_XML, FORMAT_LIST };

static bool copy_text(const char **copy, const char *text, struct error *error)
{
	*copy = text ? strdup(text) : NULL;
	return *copy || !text || error_no_memory(error);
}

static bool make_columns(struct outline *outline, size_t count, struct error *error)
{
	outline->schema.columns = outline->columns = calloc(count, sizeof *outline->columns);
	outline->spellings = calloc(count, sizeof *outline->spellings);
	if (outline->columns && outline->spellings) {
		outline->schema.count = count;
		return true;
	}
	error_no_memory(error);
	return false;
}

static bool has_change_log_names(const struct schema *schema)
{
	return schema->table && schema->count > 2 && labels_alike(schema->columns[0].name, "ts") &&
	       labels_alike(schema->columns[1].name, "op");
}

bool outline_start(struct outline *outline, const char *name, const struct schema *declared, bool table,
		   struct error *error)
{
	struct schema *schema = &outline->schema;

	schema->table = table;
	outline->declared = declared;
	if (!copy_text(&schema->name, name, error))
		return false;
	if (!declared)
		return true;
	if (!copy_text(&schema->element, declared->element, error) || !make_columns(outline, declared->count, error))
		return false;
	for (size_t i = 0; i < declared->count; i++) {
		outline->columns[i].type = declared->columns[i].type;
		if (!copy_text(&outline->columns[i].name, declared->columns[i].name, error) ||
		    !copy_text(&outline->columns[i].path, declared->columns[i].path, error))
			return false;
	}
	schema->change_log = has_change_log_names(schema) && schema->columns[0].type == TYPE_TIME &&
			     schema->columns[1].type == TYPE_TEXT;
	return true;
}

static const char *skip_space(const char *at, const char *end)
{
	while (at < end && isspace((unsigned char)*at))
		at++;
	return at;
}

static enum format format_of(const struct characters *text)
{
	const char *at = skip_space(text->next, text->end);
	bool array = *at == '[';

	if (array)
		at = skip_space(at + 1, text->end);
	if (at == text->end)
		return text->ended || characters_left(text) > RECORD_SIZE_LIMIT ? FORMAT_CSV : FORMAT_UNKNOWN;
	if (*at == '{' || (array && *at == ']'))
		return FORMAT_JSON;
	if (*at == '<' && !array)
		return FORMAT_XML;
	/* A log that is taken up in the middle begins with part of a line. */
	at = memchr(at, '\n', text->end - at);
	return at && text->end - at > 2 && at[1] == '{' && at[2] == '"' ? FORMAT_JSON : FORMAT_CSV;
}

/* Its first node, of which the left half is nearly always node 1 in three bytes or four. */
static bool begins_as_mmdb(const struct characters *text)
{
	return characters_left(text) > 2 && !text->next[0] && !text->next[1] && (uint8_t)text->next[2] <= 1;
}

static bool judge_table(struct characters *text, enum format *format, struct error *error)
{
	enum list_verdict verdict;

	if (begins_as_mmdb(text))
		return error_set(error, ERROR_RUNTIME,
				 "%s is not text; a MaxMind database must be a whole file, unpacked, and not a pipe",
				 text->bytes.name);
	while ((verdict = list_records_judge(text)) == LIST_UNKNOWN)
		if (!characters_more(text, error))
			return false;
	if (verdict == LIST_YES)
		*format = FORMAT_LIST;
	return true;
}

static bool find_format(struct characters *text, enum format *format, struct error *error)
{
	while ((*format = format_of(text)) == FORMAT_UNKNOWN)
		if (!characters_more(text, error))
			return false;
	return true;
}

/* It stops at the line's end, so that a reader finds an empty line, and numbers the others rightly. */
static bool skip_long_first_line(struct outline *outline, struct characters *text, struct error *error)
{
	size_t length = 0;

	for (;;) {
		while (text->next[length] != '\n' && text->next[length] != '\r')
			length++;
		if (length > RECORD_SIZE_LIMIT)
			break;
		if (length < characters_left(text) || text->ended)
			return true;
		if (!characters_more(text, error))
			return false;
	}
	outline->long_first_line = true;
	outline->passed[0] = (struct bad_row){ .line = 1, .column = 1 };
	outline->passed_count = 1;
	records_refuse_line(&outline->passed[0].cause);
	return characters_skip_line(text, error);
}

static bool open_records(struct outline *outline, struct characters *text, enum format *format, struct error *error)
{
	const struct schema *declared = outline->declared ? &outline->schema : NULL;

	if (!find_format(text, format, error) ||
	    (*format == FORMAT_CSV &&
	     !(skip_long_first_line(outline, text, error) && find_format(text, format, error))))
		return false;
	if (*format == FORMAT_CSV && outline->schema.table && !declared && !judge_table(text, format, error))
		return false;
	if (*format == FORMAT_CSV && !declared && outline->long_first_line)
		return error_set(error, ERROR_RUNTIME, "%s has no header: its first line has more than %d bytes",
				 text->bytes.name, RECORD_SIZE_LIMIT);
	outline->records = *format == FORMAT_LIST   ? list_records_open(text, error)
			   : *format == FORMAT_CSV  ? csv_records_open(text, declared, error)
			   : *format == FORMAT_JSON ? json_records_open(text, declared, error)
						    : xml_records_open(text, declared, error);
	if (!outline->records)
		return false;
	outline->records->comments = outline->schema.table;
	outline->records->tree_limit = outline->tree_limit;
	return true;
}

/* Whether the rows that are being surveyed will be read again. */
static bool can_rewind(const struct characters *text)
{
	return !text->bytes.pipe || text->kept_limit;
}

/* Returns how many rows it took. */
static size_t survey_numbers(struct records *records, struct survey *surveys)
{
	struct field fields[RECORD_RUN_FIELDS];
	size_t width = records_width(records), count = records->next_numbers(records, fields, LENGTH(fields) / width);

	for (size_t i = 0; count && i < width; i++) {
		size_t decimals = 0;

		for (size_t row = 0; row < count && !surveys[i].seconds; row++)
			survey_note_number(&surveys[i], &fields[row * width + i]);
		for (size_t row = 0; row < count; row++)
			decimals += fields[row * width + i].form == FIELD_DECIMAL;
		surveys[i].shapes[SHAPE_DECIMAL] += decimals;
		surveys[i].shapes[SHAPE_WHOLE] += count - decimals;
	}
	return count;
}

/* A failure after the first row is left for the second pass, which meets it after the rows before it. */
static bool survey_rows(struct outline *outline, struct survey *surveys, struct error *error)
{
	struct records *records = outline->records;
	struct characters *text = records->text;
	struct error problem = { 0 };
	struct bad_row bad = { 0 };

	while (!text->bytes.pipe || !outline->surveyed ||
	       (outline->surveyed < PIPE_ROWS && text->next - text->buffer < PIPE_BYTES)) {
		bool by_runs = records->next_numbers && records_width(records) && can_rewind(text);
		size_t run = by_runs ? survey_numbers(records, surveys) : 0;

		outline->surveyed += run;
		if (run)
			continue;

		enum record_status status = records->next(records, &problem);

		outline->seen_whole = status == RECORD_END;
		if (status == RECORD_END)
			break;
		if (status == RECORD_FAILED) {
			if (outline->declared || (outline->surveyed && records->labels.count < SCHEMA_COLUMN_LIMIT))
				break;
			*error = problem;
			return false;
		}
		if (status == RECORD_BAD) {
			bad = (struct bad_row){ .line = records->line, .column = records->column, .cause = problem };
			if (!can_rewind(text) && outline->passed_count++ < BAD_ROWS_TOLD)
				outline->passed[outline->passed_count - 1] = bad;
			continue;
		}
		if (!can_rewind(text))
			characters_keep(text, records->mark(records), PIPE_BYTES);
		for (size_t i = 0, width = records_width(records); i < width; i++)
			survey_add(&surveys[i], &records->fields[i], records->semicolons);
		outline->surveyed++;
	}
	if (records_width(records))
		return true;
	if (bad.cause.kind)
		return error_set(error, ERROR_RUNTIME,
				 "%s has no good row to take columns from; line %ju, column %zu: %s", text->bytes.name,
				 (uintmax_t)bad.line, bad.column, bad.cause.message);
	return error_set(error, ERROR_RUNTIME,
			 "%s is empty, or has no named values in its rows; declare its columns with CREATE STREAM",
			 text->bytes.name);
}

static void find_time(struct outline *outline, const struct survey *surveys)
{
	static const char *const names[] = { "ts", "time", "timestamp" };

	for (size_t name = 0; name < LENGTH(names); name++) {
		size_t place = labels_find(&outline->records->labels, names[name]);

		if (place != LABEL_NONE && survey_allows_time(&surveys[place])) {
			outline->columns[place].type = TYPE_TIME;
			return;
		}
	}
}

/* So that a table keeps its columns' types when it is empty, or holds only single addresses. */
static void find_networks(struct outline *outline, const struct survey *surveys)
{
	static const char *const names[] = { "prefix", "network", "cidr" };

	for (size_t name = 0; outline->schema.table && name < LENGTH(names); name++) {
		size_t place = labels_find(&outline->records->labels, names[name]);

		if (place != LABEL_NONE && survey_allows_network(&surveys[place]))
			outline->columns[place].type = TYPE_PREFIX;
	}
}

/* Beside a network a number is a label, so a word among the numbers is no fault of its row. Without that row, its
 * addresses would count for another. A repeated header or a footer has no network, and stays a bad row. */
static void widen_labels(struct outline *outline, const struct survey *surveys)
{
	size_t count = outline->schema.count, key = 0;

	while (key < count && outline->columns[key].type != TYPE_PREFIX)
		key++;
	for (size_t i = 0; outline->schema.table && key < count && i < count; i++)
		if (outline->columns[i].type == TYPE_INT &&
		    surveys[i].shapes[SHAPE_TEXT] > surveys[key].shapes[SHAPE_TEXT])
			outline->columns[i].type = TYPE_TEXT;
}

static bool find_columns(struct outline *outline, const struct survey *surveys, char usual_mark, struct error *error)
{
	const struct records *records = outline->records;

	if (!make_columns(outline, records->labels.count, error))
		return false;
	for (size_t i = 0; i < outline->schema.count; i++) {
		enum type type = survey_spelling(&surveys[i], records->semicolons, usual_mark).type;

		/* A column that will never have a value suits any use, as NULL does. */
		outline->columns[i].type = type == TYPE_NULL && !outline->seen_whole ? TYPE_TEXT : type;
		if (!copy_text(&outline->columns[i].name, records->labels.names[i], error))
			return false;
	}
	find_time(outline, surveys);
	find_networks(outline, surveys);
	widen_labels(outline, surveys);
	outline->schema.change_log = has_change_log_names(&outline->schema) && outline->columns[0].type == TYPE_TIME;
	if (outline->schema.change_log)
		outline->columns[1].type = TYPE_TEXT;
	return true;
}

static bool spell_columns(struct outline *outline, const struct survey *surveys, struct error *error)
{
	bool semicolons = outline->records->semicolons;
	char usual_mark = survey_decimal_mark(surveys, records_width(outline->records));

	if (!outline->declared && !find_columns(outline, surveys, usual_mark, error))
		return false;
	for (size_t i = 0; i < outline->schema.count; i++) {
		outline->spellings[i] = survey_spelling(&surveys[i], semicolons, usual_mark);
		outline->spellings[i].type = outline->columns[i].type;
	}
	return true;
}

static bool rewind_records(struct outline *outline, struct characters *text, struct error *error)
{
	bool skips = outline->long_first_line && !text->bytes.pipe;

	return !can_rewind(text) || (characters_rewind(text, error) && (!skips || characters_skip_line(text, error)) &&
				     outline->records->restart(outline->records, error));
}

bool outline_draw(struct outline *outline, struct characters *text, struct error *error)
{
	struct survey *surveys = calloc(SCHEMA_COLUMN_LIMIT, sizeof *surveys);
	enum format format;

	if (!surveys)
		return error_no_memory(error);

	/* Declared CSV is surveyed too, for its decimal marks and the order of its dates. */
	bool good = open_records(outline, text, &format, error) &&
		    ((outline->declared && format != FORMAT_CSV) || survey_rows(outline, surveys, error)) &&
		    spell_columns(outline, surveys, error) && rewind_records(outline, text, error);

	free(surveys);
	return good;
}

void outline_free(struct outline *outline)
{
	if (outline->records)
		outline->records->close(outline->records);
	for (size_t i = 0; i < outline->schema.count; i++) {
		free((char *)outline->columns[i].name);
		free((char *)outline->columns[i].path);
	}
	free(outline->columns);
	free(outline->spellings);
	free((char *)outline->schema.name);
	free((char *)outline->schema.element);
}
