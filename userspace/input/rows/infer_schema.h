/* The first pass over a file of rows, or over the start of a pipe. It finds the file's format, its columns, and how the
 * values of each are written. */
#pragma once

#include "userspace/input/rows/records.h"

enum { BAD_ROWS_REPORTED = 5 };

struct bad_row {
	uint64_t line;
	size_t column;
	struct error cause;
};

/* Zeroed, it can be freed. */
struct inferred_schema {
	struct schema schema;
	bool declared;
	struct column_format *formats; /* one for each column */
	struct records *records;       /* at the first row */
	size_t tree_limit;             /* as in struct records; the caller sets it */
	size_t threads;                /* likewise: how many may inspect a regular file */

	/* A pipe's bad rows before its first good one are not read again, as there is no limit to their size. */
	uint64_t passed_count;
	struct bad_row passed[BAD_ROWS_REPORTED];

	struct schema_column *columns;
	bool seen_whole;      /* the first pass reached the end */
	bool long_first_line; /* it is one of `passed`, in a file too */
	uint64_t rows_seen;   /* rows so far */
};

/* Copies the name and the declaration, which may be NULL. With one, the schema is then complete and never changes. */
bool inferred_schema_start(struct inferred_schema *inferred_schema, const char *name, const struct schema *declared,
			   bool table, struct error *error);
/* Of a pipe it sees the first rows, until its wait policy gives up. */
bool inferred_schema_read(struct inferred_schema *inferred_schema, struct text_reader *text, struct error *error);
void inferred_schema_free(struct inferred_schema *inferred_schema);
