/* The records of a list of networks, as blocklists are published: one a line, among comments, perhaps under a name. */
#include <ctype.h>
#include <stdlib.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/records.h"

struct list {
	struct records records;
	bool headed;
	struct input_field entry;
	const char *latest;   /* where the latest record begins */
	uint64_t first_line;  /* of the text that a restart goes back to */
	uint64_t line_number; /* at the text's `next` */
	bool after_return;    /* a CR ended the last line, so an LF may still belong to that */
};

static const char *end_of_line(const char *at)
{
	while (*at != '\n' && *at != '\r')
		at++;
	return at;
}

/* A line without its comment, blanks, trailing separators and quotes. A `;` straight after text is a separator. */
static struct input_field entry_of(const char *start, const char *end)
{
	const char *at = start;

	while (at < end && *at != '#' && !(*at == ';' && (at == start || isblank((unsigned char)at[-1]))))
		at++;
	while (at > start && (at[-1] == ',' || at[-1] == ';' || isblank((unsigned char)at[-1])))
		at--;

	struct input_field entry = field_trimmed(field_of(FIELD_TEXT, start, at - start));

	if (entry.length > 1 && *entry.bytes == '"' && entry.bytes[entry.length - 1] == '"')
		return field_of(FIELD_TEXT, entry.bytes + 1, entry.length - 2);
	return entry;
}

static bool is_name(const struct input_field *entry)
{
	for (size_t i = 0; i < entry->length; i++)
		if (!isalnum((unsigned char)entry->bytes[i]) && entry->bytes[i] != '_' && entry->bytes[i] != ' ')
			return false;
	return isalpha((unsigned char)*entry->bytes) && entry->length <= FIELD_NAME_SIZE_LIMIT;
}

enum list_verdict list_records_judge(const struct text_reader *text)
{
	bool headed = false, commented = false;

	for (const char *at = text->next, *end; at < text->end; at = end + 1) {
		end = end_of_line(at);
		if (end == text->end && !text->ended)
			break;

		struct input_field entry = entry_of(at, end);

		if (!entry.length) {
			/* The last comment may be the header of a CSV file with no rows. */
			if (*at == '#' || *at == ';')
				commented = headed || !memchr(at, ',', end - at);
		} else if (field_is_network(&entry)) {
			return LIST_YES;
		} else if (headed || !is_name(&entry)) {
			return LIST_NO;
		} else {
			headed = true;
		}
	}
	if (text->ended)
		return commented ? LIST_YES : LIST_NO;
	return text_reader_left(text) > RECORD_SIZE_LIMIT ? LIST_NO : LIST_UNKNOWN;
}

static void pass_line_end(struct list *list, const char *end)
{
	struct text_reader *text = list->records.text;

	list->after_return = *end == '\r';
	list->records.line = list->line_number++;
	text->next = end + (end != text->end);
}

static enum record_status next(struct records *records, struct error *error)
{
	struct list *list = CONTAINER_OF(records, struct list, records);
	struct text_reader *text = records->text;

	for (;;) {
		if (list->after_return && text->next != text->end) {
			text->next += *text->next == '\n';
			list->after_return = false;
		}

		const char *end = end_of_line(text->next);

		if (end - text->next > RECORD_SIZE_LIMIT) {
			if (!text_reader_skip_line(text, error))
				return RECORD_FAILED;
			pass_line_end(list, text->next);
			records_refuse_line(error);
			return RECORD_BAD;
		}
		if (end == text->end && !text->ended) {
			if (!text_reader_more(text, error))
				return RECORD_FAILED;
			continue;
		}
		if (text->next == text->end)
			return RECORD_END;
		list->latest = text->next;
		list->entry = entry_of(text->next, end);
		pass_line_end(list, end);
		if (list->entry.length)
			return RECORD_READ;
	}
}

static bool restart(struct records *records, struct error *error)
{
	struct list *list = CONTAINER_OF(records, struct list, records);

	list->line_number = list->first_line;
	list->after_return = false;
	return !list->headed || next(records, error) != RECORD_FAILED;
}

static const char *mark(struct records *records)
{
	struct list *list = CONTAINER_OF(records, struct list, records);

	list->headed = false;
	list->first_line = records->line;
	return list->latest;
}

static void close_list(struct records *records)
{
	field_names_free(&records->field_names);
	free(records);
}

/* list_records_judge has seen the first entry, so the text has it at hand and does not move. */
static bool name_column(struct list *list, struct error *error)
{
	struct records *records = &list->records;
	const char *start = records->text->next;
	char name[FIELD_NAME_SIZE_LIMIT + 1] = "prefix";
	size_t place;

	list->headed = next(records, error) == RECORD_READ && is_name(&list->entry);
	if (list->headed)
		*(char *)mempcpy(name, list->entry.bytes, list->entry.length) = '\0';
	records->text->next = start;
	return field_names_add(&records->field_names, name, records->text->bytes.name, &place, error) &&
	       restart(records, error);
}

struct records *list_records_open(struct text_reader *text, struct error *error)
{
	struct list *list = calloc(1, sizeof *list);

	if (!list) {
		error_no_memory(error);
		return NULL;
	}

	struct records *records = &list->records;

	records->next = next;
	records->restart = restart;
	records->mark = mark;
	records->close = close_list;
	records->text = text;
	records->fields = &list->entry;
	records->column = 1;
	list->first_line = 1;
	if (name_column(list, error))
		return records;
	close_list(records);
	return NULL;
}
