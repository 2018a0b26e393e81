/* JSON Lines: one object a row. */
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/output/formats.h"
#include "userspace/output/memstream.h"
#include "userspace/output/safe_text.h"

struct json {
	struct printer printer;
	char *keys;       /* the text before each value, concatenated: `{"a":,"b":` */
	size_t *key_ends; /* where each column's text ends in `keys` */
};

static void write_escape(FILE *file, int32_t code)
{
	enum { REPLACEMENT_CHARACTER = 0xfffd };

	if (code == '"' || code == '\\')
		fprintf(file, "\\%c", code);
	else
		fprintf(file, "\\u%04x", code == TEXT_INVALID ? REPLACEMENT_CHARACTER : code);
}

static void write_string(FILE *file, const char *bytes, size_t length)
{
	size_t written = 0;

	putc_unlocked('"', file);
	for (size_t at = 0; at < length;) {
		uint8_t byte = bytes[at];

		if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
			at++;
			continue;
		}

		struct text_character character = text_next(bytes + at, length - at);

		if (character.size == 1 || !character.harmless) {
			fwrite_unlocked(bytes + written, 1, at - written, file);
			write_escape(file, character.code);
			written = at + character.size;
		}
		at += character.size;
	}
	if (written < length)
		fwrite_unlocked(bytes + written, 1, length - written, file);
	putc_unlocked('"', file);
}

static bool is_named(const struct heading *heading, size_t among, const char *name)
{
	for (size_t i = 0; i < among; i++)
		if (strcmp(heading->columns[i].name, name) == 0)
			return true;
	return false;
}

/* Parsers keep only one of two equal keys, so a repeated name gets its column's number: len, len_2. */
static bool write_key(FILE *file, const struct heading *heading, size_t column)
{
	char *key = strdup(heading->columns[column].name);

	for (size_t among = column; key && is_named(heading, among, key); among = heading->count) {
		char *longer;

		if (asprintf(&longer, "%s_%zu", key, column + 1) < 0)
			longer = NULL;
		free(key);
		key = longer;
	}
	if (!key)
		return false;
	fputc(column ? ',' : '{', file);
	write_string(file, key, strlen(key));
	fputc(':', file);
	free(key);
	return !ferror(file);
}

static bool prepare_keys(struct printer *printer)
{
	struct json *json = CONTAINER_OF(printer, struct json, printer);
	size_t size;
	FILE *memory = memstream_open(&json->keys, &size);

	if (!memory)
		return false;
	json->key_ends = calloc(printer->heading->count, sizeof *json->key_ends);

	bool ok = json->key_ends;

	for (size_t i = 0; ok && i < printer->heading->count; i++) {
		ok = write_key(memory, printer->heading, i) && !fflush(memory);
		json->key_ends[i] = size;
	}
	return fclose(memory) == 0 && ok;
}

static void write_value(FILE *file, const struct value *value)
{
	char text[1 + VALUE_TEXT_SIZE];
	size_t length;

	switch (value->type) {
	case TYPE_NULL:
		fputs_unlocked("null", file);
		break;
	case TYPE_TEXT:
		write_string(file, value->text.bytes, value->text.length);
		break;
	case TYPE_BOOL:
	case TYPE_INT:
	case TYPE_FLOAT:
		fwrite_unlocked(text, 1, value_format(value, text), file);
		break;
	default:
		length = value_format(value, text + 1);
		text[0] = text[length + 1] = '"';
		fwrite_unlocked(text, 1, length + 2, file);
	}
}

static bool print_row(struct printer *printer, const struct value *values, struct grade grade)
{
	const struct json *json = CONTAINER_OF(printer, struct json, printer);

	(void)grade;
	for (size_t i = 0, start = 0; i < printer->heading->count; start = json->key_ends[i++]) {
		fwrite_unlocked(json->keys + start, 1, json->key_ends[i] - start, printer->file);
		write_value(printer->file, &values[i]);
	}
	fputs_unlocked("}\n", printer->file);
	return true;
}

static void free_keys(struct printer *printer)
{
	struct json *json = CONTAINER_OF(printer, struct json, printer);

	free(json->keys);
	free(json->key_ends);
}

const struct output_format json_format = {
	.name = "json",
	.state_size = sizeof(struct json),
	.flat = true,
	.open = prepare_keys,
	.row = print_row,
	.close = free_keys,
};
