/* The records of JSON: objects one after another, a line each or indented, or all in one array. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/json_fields.h"

struct json {
	struct records records;
	struct record_place first; /* where a restart goes back to */
	const char *latest;        /* where the latest record begins */
	struct json_object object;
	struct json_fields fields;
};

/* Finds where an object ends by its quotes and brackets alone, for one that has not all come or has bad syntax. */
struct object_extent {
	size_t size, depth;
	bool in_string, escaped, after_line_end;
	bool closed, broken;
};

static void advance(struct json *json, size_t size)
{
	struct text_reader *text = json->records.text;
	struct record_place at = json->records.at;

	for (const char *byte = text->next; byte < text->next + size; byte++) {
		bool breaks = *byte == '\r' || *byte == '\n';

		at.line += breaks && !(*byte == '\n' && at.after_return);
		at.column = breaks ? 0 : at.column + 1;
		at.after_return = *byte == '\r';
	}
	text->next += size;
	json->records.at = at;
}

static void extend(struct object_extent *extent, const char *start, size_t available)
{
	for (; extent->size < available && !extent->closed; extent->size++) {
		char byte = start[extent->size];

		if (extent->in_string) {
			extent->broken = byte == '\n' || byte == '\r';
			extent->in_string = extent->escaped || byte != '"';
			extent->escaped = !extent->escaped && byte == '\\';
		} else {
			/* Indenting never puts an inner object at the start of a line. */
			extent->broken = byte == '{' && extent->after_line_end;
			extent->after_line_end = byte == '\n' || byte == '\r';
			extent->in_string = byte == '"';
			extent->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
			extent->closed = !extent->depth;
		}
		if (extent->broken)
			return;
	}
}

static enum record_status drop_line(struct json *json, const char *why, struct error *error)
{
	if (!text_reader_skip_line(json->records.text, error))
		return RECORD_FAILED;
	json->records.at.after_return = false;
	error_set(error, ERROR_INCOMPLETE, "%s", why);
	return RECORD_BAD;
}

/* Passes over the whole object, however long it is, so that none of its parts is taken for a row. */
static enum record_status drop_object(struct json *json, struct object_extent *extent, struct error *error)
{
	struct text_reader *text = json->records.text;

	for (;;) {
		advance(json, extent->size);
		if (extent->closed || extent->broken || text->ended)
			break;
		if (!text_reader_more(text, error))
			return RECORD_FAILED;
		extent->size = 0;
		extend(extent, text->next, text_reader_left(text));
	}
	error_set(error, ERROR_INCOMPLETE, "the object is longer than 1 MiB");
	return RECORD_BAD;
}

/* A chunk has a lower limit, so there it is for the main reader to judge. */
static enum record_status refuse_for_memory(struct json *json, size_t size, struct error *error)
{
	if (json->records.parent)
		return RECORD_FAILED;
	advance(json, size);
	records_refuse_tree(&json->records, error);
	return RECORD_BAD;
}

static enum record_status take_object(struct json *json, struct error *error)
{
	struct records *records = &json->records;
	size_t size = json->object.size;
	enum record_status status = json_fields_take(&json->fields, records, &json->object, error);

	if (status == RECORD_BAD)
		return refuse_for_memory(json, size, error);
	if (status == RECORD_FAILED)
		return status;
	json->latest = records->text->next;
	if (json->object.has_breaks) {
		advance(json, size);
	} else {
		records->text->next += size;
		records->at.column += size;
		records->at.after_return = false;
	}
	return RECORD_READ;
}

/* The bad row takes `size` bytes. */
static enum record_status refuse_syntax(struct json *json, enum json_outcome outcome, size_t size, struct error *error)
{
	struct records *records = &json->records;
	bool closed = json->object.size < size;
	size_t good =
		closed ? json->object.size : field_trimmed(field_of(FIELD_TEXT, records->text->next, size)).length;

	advance(json, good);
	records->line = records->at.line;
	records->column = records->at.column + 1;
	advance(json, size - good);
	if (outcome == JSON_TOO_DEEP)
		error_set(error, ERROR_INCOMPLETE, "values are nested more than %d deep", RECORD_DEPTH_LIMIT);
	else
		error_set(error, ERROR_INCOMPLETE, "this is not JSON: %s",
			  closed ? json->object.fault : "the object is not closed");
	return RECORD_BAD;
}

static enum record_status read_object(struct json *json, struct error *error)
{
	struct text_reader *text = json->records.text;

	json->object.lists_arrays = json->fields.names_elements;
	json->object.memory_limit = json->records.tree_limit;
	if (json_object_scan(&json->object, text->next, text->end) == JSON_GOOD &&
	    json->object.size <= RECORD_SIZE_LIMIT)
		return take_object(json, error);

	struct object_extent extent = { 0 };

	for (;;) {
		extend(&extent, text->next, text_reader_left(text));
		if (extent.size > RECORD_SIZE_LIMIT)
			return drop_object(json, &extent, error);
		if (extent.closed || extent.broken || text->ended)
			break;
		if (!text_reader_more(text, error))
			return RECORD_FAILED;
	}

	enum json_outcome outcome = json_object_scan(&json->object, text->next, text->end);

	switch (outcome) {
	case JSON_GOOD:
		return take_object(json, error);
	case JSON_TOO_LARGE:
		return refuse_for_memory(json, extent.size, error);
	case JSON_NO_MEMORY:
		error_no_memory(error);
		return RECORD_FAILED;
	default:
		return refuse_syntax(json, outcome, extent.size, error);
	}
}

static enum record_status next(struct records *records, struct error *error)
{
	struct json *json = CONTAINER_OF(records, struct json, records);
	struct text_reader *text = records->text;

	for (;; advance(json, 1)) {
		if (text->next == text->end && !text->ended && !text_reader_more(text, error))
			return RECORD_FAILED;
		if (text->next == text->end)
			break;

		char byte = *text->next;

		records->line = json->records.at.line;
		records->column = json->records.at.column + 1;
		if (field_is_blank(byte) || byte == ',')
			continue;
		if (json->records.at.in_array ? byte == ']' : byte == '[' && !json->records.at.begun) {
			json->records.at.in_array = !json->records.at.in_array;
			json->records.at.begun = json->records.at.in_array;
			continue;
		}
		json->records.at.begun = true;
		return byte == '{' ? read_object(json, error) : drop_line(json, "this is not a JSON object", error);
	}
	if (!json->records.at.in_array)
		return RECORD_END;
	error_set(error, ERROR_RUNTIME, "%s, line %" PRIu64 ": the array is not closed, so the file may be cut short",
		  text->bytes.name, json->records.at.line);
	return RECORD_FAILED;
}

static bool restart(struct records *records, struct error *error)
{
	struct json *json = CONTAINER_OF(records, struct json, records);

	(void)error;
	json->records.at = json->first;
	return true;
}

static const char *mark(struct records *records)
{
	struct json *json = CONTAINER_OF(records, struct json, records);

	json->first = (struct record_place){ .begun = true,
					     .in_array = json->records.at.in_array,
					     .line = records->line,
					     .column = records->column - 1 };
	return json->latest;
}

/* The last line that begins with a `{` after `indent` blanks, or NULL. */
static const char *find_last_indented(const char *text, const char *end, size_t indent)
{
	for (const char *at = end; (at = memrchr(text, '\n', (size_t)(at - text)));) {
		const char *first = at + 1 + strspn(at + 1, " \t");

		if (first < end && *first == '{' && (size_t)(first - at - 1) == indent)
			return at + 1;
	}
	return NULL;
}

/* The last `{` that follows a `}` and a comma, or NULL. */
static const char *find_last_element(const char *text, const char *end)
{
	for (const char *at = end; (at = memrchr(text, '}', (size_t)(at - text)));) {
		const char *next = at[1] == ',' ? at + 2 + (at[2] == ' ') : end;

		if (next < end && *next == '{')
			return next;
	}
	return NULL;
}

/* Rows that take several lines are all indented alike. An array may have all of its rows in one line. */
static size_t cut(const struct records *records, const char *text, size_t size, struct record_place *place)
{
	const char *next = find_last_indented(text, text + size, records->column - 1);

	if (!next && place->in_array && !memchr(text, '\n', size) && (next = find_last_element(text, text + size))) {
		place->column += (size_t)(next - text);
		place->after_return = false;
		return (size_t)(next - text);
	}
	return records_cut_at_line(records, text, next ? (size_t)(next - text) : size, place);
}

static void close_json(struct records *records)
{
	struct json *json = CONTAINER_OF(records, struct json, records);

	json_object_free(&json->object);
	json_fields_free(&json->fields);
	field_names_free(&records->field_names);
	free(json);
}

static struct records *fork_json(const struct records *records, struct text_reader *chunk);

/* The struct is large and mostly stays untouched, so it is not assigned as a whole. NULL without memory. */
static struct json *make_json(struct text_reader *text, const struct schema *declared)
{
	struct json *json = calloc(1, sizeof *json);

	if (!json)
		return NULL;

	struct records *records = &json->records;

	records->next = next;
	records->restart = restart;
	records->mark = mark;
	records->fork = fork_json;
	records->cut = cut;
	records->close = close_json;
	records->text = text;
	records->declared = declared;
	records->field_names.loose = declared;
	records->fields = json->fields.fields;
	json->records.at.line = json->first.line = 1;
	return json;
}

static struct records *fork_json(const struct records *records, struct text_reader *chunk)
{
	const struct json *parent = CONTAINER_OF(records, struct json, records);
	struct json *json = make_json(chunk, records->declared);

	if (!json)
		return NULL;
	json->records.parent = records;
	json_fields_inherit(&json->fields, &parent->fields, records);
	return &json->records;
}

struct records *json_records_open(struct text_reader *text, const struct schema *declared, struct error *error)
{
	struct json *json = make_json(text, declared);

	if (!json) {
		error_no_memory(error);
		return NULL;
	}
	if (json_fields_declare(&json->fields, &json->records, error))
		return &json->records;
	close_json(&json->records);
	return NULL;
}
