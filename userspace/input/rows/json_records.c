/* The records of JSON: objects one after another, a line each or indented, or all in one array. */
#include <ctype.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/records.h"

/* A number with more digits may not fit in 64 bits, and json-c would clamp it. */
enum { SAFE_DIGITS = 18 };

/* The bytes that json-c allocates, rounded up: for an object's table, an array's list, any value, and a member's key
 * and place. */
enum { OBJECT_COST = 900, ARRAY_COST = 400, VALUE_COST = 96, MEMBER_COST = 192 };

struct json {
	struct records records;
	json_tokener *tokener;
	/* At each call json-c copies the thread's locale, under a lock that all threads share. glibc has no need to
	 * copy the C locale, so parsing is done in that. */
	locale_t c_locale;
	json_object *object;       /* the fields point into it */
	struct record_place first; /* where a restart goes back to */
	const char *latest;        /* where the latest record begins */

	char name[FIELD_NAME_SIZE_LIMIT + 1];
	struct input_field found[FIELD_NAME_LIMIT], declared[SCHEMA_COLUMN_LIMIT];
	char integers[FIELD_NAME_LIMIT][VALUE_TEXT_SIZE];
	uint16_t choices[SCHEMA_COLUMN_LIMIT][FIELD_NAME_CHOICES]; /* each declared column's places among the field
								      names; the last one repeats */
};

/* Finds where an object ends. json-c cannot be asked: after a broken object it would read on into the next line. */
struct object_extent {
	size_t size, depth;
	size_t digits; /* in a row, outside strings, up to `size` */
	size_t cost;   /* of parsing it, in bytes */
	bool in_string, escaped, long_number, after_line_end;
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
	static const uint16_t costs[256] = {
		['{'] = OBJECT_COST, ['['] = ARRAY_COST, [','] = VALUE_COST, [':'] = MEMBER_COST
	};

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
			extent->cost += costs[(uint8_t)byte];
			extent->in_string = byte == '"';
			extent->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
			extent->closed = !extent->depth;
			extent->digits = byte >= '0' && byte <= '9' ? extent->digits + 1 : 0;
			extent->long_number |= extent->digits > SAFE_DIGITS;
		}
		if (extent->broken)
			return;
	}
}

/* In its strict mode json-c 0.18 takes each byte above 127 for a control character, and so refuses all UTF-8 but
 * ASCII. Runs of such bytes are therefore fed with that mode off. Outside a string they are an error in either mode.
 * `parsed` is how many of the bytes were read. */
static json_object *feed(struct json *json, const char *bytes, size_t size, size_t *parsed)
{
	json_object *object = NULL;
	size_t end = 0;

	*parsed = 0;
	while (end < size && json_tokener_get_error(json->tokener) == json_tokener_continue) {
		size_t start = end;
		bool ascii = isascii(bytes[start]);

		while (end < size && isascii(bytes[end]) == ascii)
			end++;
		json_tokener_set_flags(json->tokener, ascii ? JSON_TOKENER_STRICT : 0);
		object = json_tokener_parse_ex(json->tokener, bytes + start, (int)(end - start));
		*parsed = start + json_tokener_get_parse_end(json->tokener);
	}
	return object;
}

/* json-c keeps the text of a number only if that has a fraction or exponent, so each long integer is given the suffix
 * "E-0". */
static json_object *parse(struct json *json, const char *start, const struct object_extent *extent, size_t *stop)
{
	struct object_extent walked = { 0 };
	size_t fed = 1, parsed;
	locale_t usual = uselocale(json->c_locale);
	json_object *object;

	json_tokener_reset(json->tokener);
	json_object_put(json_tokener_parse_ex(json->tokener, start, 1));
	while (extent->long_number && walked.size + 1 < extent->size) {
		extend(&walked, start, walked.size + 1);

		const char *after = start + walked.size, *first = after - walked.digits;

		if (walked.digits > SAFE_DIGITS && !strchr("0123456789.eE", *after) && !strchr(".eE+", first[-1])) {
			json_object_put(feed(json, start + fed, walked.size - fed, &parsed));
			json_object_put(feed(json, "E-0", 3, &parsed));
			fed = walked.size;
		}
	}
	object = feed(json, start + fed, extent->size - fed, &parsed);
	*stop = fed + parsed;
	uselocale(usual);
	return object;
}

static struct input_field field_from(json_object *value, char integer[VALUE_TEXT_SIZE])
{
	if (json_object_is_type(value, json_type_string))
		return field_of(FIELD_STRING, json_object_get_string(value), json_object_get_string_len(value));
	if (json_object_is_type(value, json_type_int)) {
		struct value number = value_integer(TYPE_INT, json_object_get_int64(value));

		return (struct input_field){ .bytes = integer,
					     .digits = number.integer,
					     .length = value_format(&number, integer),
					     .form = FIELD_WHOLE };
	}

	const char *text = json_object_is_type(value, json_type_double) ? json_object_get_userdata(value) : NULL;

	if (text) {
		size_t length = strlen(text);

		return field_of(FIELD_TEXT, text,
				length - (length > SAFE_DIGITS && !strcmp(text + length - 3, "E-0") ? 3 : 0));
	}
	text = value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE)
		     : NULL;
	return text ? field_of(FIELD_TEXT, text, strlen(text)) : (struct input_field){ 0 };
}

static bool take_members(struct json *json, json_object *parent, size_t length, struct error *error);

static bool add_field_name(struct json *json, size_t *place, struct error *error)
{
	struct records *records = &json->records;

	if (!records->parent)
		return field_names_add(&records->field_names, json->name, records->text->bytes.name, place, error);
	*place = field_names_find(records_field_names(records), json->name);
	return *place != FIELD_NAME_NONE;
}

/* The name of a nested value is its keys with points between; `length` is that of its parent's, with the point. */
static bool take_value(struct json *json, const char *key, json_object *value, size_t length, struct error *error)
{
	struct records *records = &json->records;
	bool nests = json_object_is_type(value, json_type_object);
	size_t place = FIELD_NAME_NONE;

	if (length + strlen(key) >= FIELD_NAME_SIZE_LIMIT)
		return true;
	length = stpcpy(json->name + length, key) - json->name;
	if (records->declared)
		place = field_names_find(records_field_names(records), json->name);
	else if (!nests && length && !add_field_name(json, &place, error))
		return false;
	if (place != FIELD_NAME_NONE && value)
		json->found[place] = field_from(value, json->integers[place]);
	if (!nests && !(records->declared && json_object_is_type(value, json_type_array)))
		return true;
	json->name[length] = '.';
	return take_members(json, value, length + 1, error);
}

static bool take_members(struct json *json, json_object *parent, size_t length, struct error *error)
{
	if (json_object_is_type(parent, json_type_array)) {
		for (size_t i = 0; i < json_object_array_length(parent); i++) {
			char key[VALUE_TEXT_SIZE];

			snprintf(key, sizeof key, "%zu", i);
			if (!take_value(json, key, json_object_array_get_idx(parent, i), length, error))
				return false;
		}
		return true;
	}
	for (struct lh_entry *entry = lh_table_head(json_object_get_object(parent)); entry;
	     entry = lh_entry_next(entry))
		if (!take_value(json, lh_entry_k(entry), lh_entry_v(entry), length, error))
			return false;
	return true;
}

static bool take_object(struct json *json, struct error *error)
{
	const struct schema *declared = json->records.declared;

	memset(json->found, 0, records_field_names(&json->records)->count * sizeof *json->found);
	if (!take_members(json, json->object, 0, error))
		return false;
	for (size_t i = 0; declared && i < declared->count; i++) {
		json->declared[i] = json->found[json->choices[i][0]];
		for (size_t choice = 1; choice < FIELD_NAME_CHOICES && json->declared[i].form == FIELD_ABSENT; choice++)
			json->declared[i] = json->found[json->choices[i][choice]];
	}
	return true;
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
	bool too_long = extent->size > RECORD_SIZE_LIMIT;

	for (;;) {
		advance(json, extent->size);
		if (extent->closed || extent->broken || text->ended)
			break;
		if (!text_reader_more(text, error))
			return RECORD_FAILED;
		extent->size = 0;
		extend(extent, text->next, text_reader_left(text));
	}
	if (too_long)
		error_set(error, ERROR_INCOMPLETE, "the object is longer than 1 MiB");
	else
		records_refuse_tree(&json->records, error);
	return RECORD_BAD;
}

static enum record_status read_object(struct json *json, struct error *error)
{
	struct records *records = &json->records;
	struct text_reader *text = records->text;
	struct object_extent extent = { 0 };
	size_t stop;

	for (;;) {
		extend(&extent, text->next, text_reader_left(text));
		if (extent.size > RECORD_SIZE_LIMIT)
			return drop_object(json, &extent, error);
		if (extent.closed || extent.broken || text->ended)
			break;
		if (!text_reader_more(text, error))
			return RECORD_FAILED;
	}
	if (extent.cost > records->tree_limit)
		return records->parent ? RECORD_FAILED : drop_object(json, &extent, error);
	json->latest = text->next;
	json_object_put(json->object);
	json->object = parse(json, text->next, &extent, &stop);
	if (json->object) {
		advance(json, extent.size);
		return take_object(json, error) ? RECORD_READ : RECORD_FAILED;
	}

	enum json_tokener_error cause = json_tokener_get_error(json->tokener);

	if (cause == json_tokener_continue || stop > extent.size)
		stop = field_trimmed(field_of(FIELD_TEXT, text->next, extent.size)).length;
	advance(json, stop);
	records->line = json->records.at.line;
	records->column = json->records.at.column + 1;
	advance(json, extent.size - stop);
	if (cause == json_tokener_error_depth)
		error_set(error, ERROR_INCOMPLETE, "values are nested more than %d deep", RECORD_DEPTH_LIMIT);
	else
		error_set(error, ERROR_INCOMPLETE, "this is not JSON: %s",
			  cause == json_tokener_continue ? "the object is not closed" : json_tokener_error_desc(cause));
	return RECORD_BAD;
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
		if (isspace((unsigned char)byte) || byte == ',')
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

static bool add_declared_names(struct json *json, struct error *error)
{
	struct records *records = &json->records;

	for (size_t i = 0; records->declared && i < records->declared->count; i++) {
		const char *choices[FIELD_NAME_CHOICES];
		size_t count = field_names_choices(records->declared, i, choices), place = 0;

		for (size_t choice = 0; choice < FIELD_NAME_CHOICES; choice++) {
			if (choice < count) {
				/* A path may begin as in XPath, JSON Pointer, jq or JSONPath. */
				const char *name = choices[choice] + strspn(choices[choice], "$./");

				if (!field_names_add(&records->field_names, name, records->declared->name, &place,
						     error))
					return false;
			}
			json->choices[i][choice] = place;
		}
	}
	return true;
}

static void close_json(struct records *records)
{
	struct json *json = CONTAINER_OF(records, struct json, records);

	json_object_put(json->object);
	if (json->tokener)
		json_tokener_free(json->tokener);
	if (json->c_locale)
		freelocale(json->c_locale);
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
	records->cut = records_cut_at_line;
	records->close = close_json;
	records->text = text;
	records->declared = declared;
	records->field_names.loose = declared;
	records->fields = declared ? json->declared : json->found;
	json->records.at.line = json->first.line = 1;
	json->tokener = json_tokener_new_ex(RECORD_DEPTH_LIMIT + 1);
	json->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
	if (json->tokener && json->c_locale)
		return json;
	close_json(records);
	return NULL;
}

static struct records *fork_json(const struct records *records, struct text_reader *chunk)
{
	const struct json *parent = CONTAINER_OF(records, struct json, records);
	struct json *json = make_json(chunk, records->declared);

	if (!json)
		return NULL;
	json->records.parent = records;
	memcpy(json->choices, parent->choices, records_width(records) * sizeof *json->choices);
	return &json->records;
}

struct records *json_records_open(struct text_reader *text, const struct schema *declared, struct error *error)
{
	struct json *json = make_json(text, declared);

	if (!json) {
		error_no_memory(error);
		return NULL;
	}
	if (add_declared_names(json, error))
		return &json->records;
	close_json(&json->records);
	return NULL;
}
