/* What the readers of CSV, JSON Lines, XML and lists have in common: each gives records, whose fields are still text.
 */
#pragma once

#include "userspace/input/rows/field_names.h"
#include "userspace/input/rows/field_value.h"
#include "userspace/input/text_reader.h"

enum {
	RECORD_SIZE_LIMIT = SCHEMA_TEXT_LIMIT, /* bytes of a row in CSV or JSON, and of the text in any row's values */
	RECORD_ELEMENT_LIMIT = 8 << 20,        /* bytes of a row in XML */
	RECORD_DEPTH_LIMIT = 64,
};

enum record_status {
	RECORD_READ,
	RECORD_BAD, /* the error holds the cause alone; the next record can be read */
	RECORD_END,
	RECORD_FAILED,
};

/* All that a reader of CSV or JSON remembers of the text before some place. */
struct record_place {
	uint64_t line;
	bool after_return; /* the byte before it is a CR, so an LF may still belong to that line's end */
	/* In JSON: */
	size_t column; /* the bytes before it in its line */
	bool begun;    /* a `[` would no longer open an array of all the rows */
	bool in_array;
};

struct records {
	enum record_status (*next)(struct records *records, struct error *error);
	/* `skipped` has changed. NULL in a format that only looks at it, or ignores it. */
	void (*apply_skipped)(struct records *records);
	/* The text has gone back to its start. */
	bool (*restart)(struct records *records, struct error *error);
	/* Makes the latest record the first that a restart gives, and returns where its text begins. NULL in XML, which
	 * keeps the text of a pipe's first row itself. */
	const char *(*mark)(struct records *records);
	/* Makes a reader for chunks of the text (record_chunks.h), or NULL without memory. It shares this one's field
	 * names, and fails at a record that would add one. NULL in a format that cannot be cut. */
	struct records *(*fork)(const struct records *records, struct text_reader *chunk);
	/* With `fork`: how many of these bytes make a chunk, so that the next probably begins between two records; or
	 * 0. It moves `place` past them, but for its line. */
	size_t (*cut)(const struct records *records, const char *text, size_t size, struct record_place *place);
	void (*close)(struct records *records);

	struct text_reader *text;
	struct record_place at;         /* the text's `next` */
	const struct records *parent;   /* that it was forked from, or NULL */
	const struct schema *declared;  /* or NULL, and then the field names are the columns */
	struct field_names field_names; /* the names met so far */
	bool semicolons;                /* they separate the fields, so a comma may be a decimal mark */
	bool comments;                  /* the caller allows them between the rows of CSV */
	size_t tree_limit;              /* the memory that one row of JSON or XML may take when it is parsed */
	char remark[256];               /* what the user should hear, after opening or at the end; or "" */
	const size_t *places;           /* of each declared column among a CSV line's fields, or NULL */
	/* By column: nobody reads its field, which may be left as anything. Which records are bad, and which names are
	 * met, must not depend on this. */
	bool skipped[SCHEMA_COLUMN_LIMIT];

	/* The latest record. Its fields, one for each column, last until the next. */
	const struct input_field *fields;
	uint64_t line;
	size_t column; /* where it is bad, from 1 */
};

/* These may wait for a pipe. The text and the declaration must outlast the reader. */
struct records *csv_records_open(struct text_reader *text, const struct schema *declared, struct error *error);
struct records *json_records_open(struct text_reader *text, const struct schema *declared, struct error *error);
struct records *xml_records_open(struct text_reader *text, const struct schema *declared, struct error *error);

enum list_verdict { LIST_UNKNOWN /* until more has come */, LIST_NO, LIST_YES };

/* Whether the text is a list of networks, which is then opened at once. */
enum list_verdict list_records_judge(const struct text_reader *text);
struct records *list_records_open(struct text_reader *text, struct error *error);

/* A `cut` after the last line feed. */
static inline size_t records_cut_at_line(const struct records *records, const char *text, size_t size,
					 struct record_place *place)
{
	const char *last = memrchr(text, '\n', size);

	(void)records;
	if (!last)
		return 0;
	place->column = 0;
	place->after_return = false;
	return (size_t)(last + 1 - text);
}

static inline void records_refuse_line(struct error *error)
{
	error_set(error, ERROR_INCOMPLETE, "the line is longer than %d bytes", RECORD_SIZE_LIMIT);
}

static inline void records_refuse_tree(const struct records *records, struct error *error)
{
	error_set(error, ERROR_INCOMPLETE,
		  "the row would take over %zu MiB of memory to parse; in a query, the limit is a quarter of "
		  "--max-memory",
		  records->tree_limit >> 20);
}

/* From the next record on, only the fields of these among the first `count` columns are needed. */
static inline void records_need(struct records *records, const bool *needed, size_t count)
{
	for (size_t i = 0; i < SCHEMA_COLUMN_LIMIT; i++)
		records->skipped[i] = i >= count || !needed[i];
	if (records->apply_skipped)
		records->apply_skipped(records);
}

static inline const struct field_names *records_field_names(const struct records *records)
{
	return records->parent ? &records->parent->field_names : &records->field_names;
}

static inline size_t records_width(const struct records *records)
{
	return records->declared ? records->declared->count : records_field_names(records)->count;
}
