/* The first pass over a file of rows, or the start of a pipe: its format, its columns and how each is spelt. */
#pragma once

#include "userspace/input/rows/records.h"

enum { BAD_ROWS_TOLD = 5 };

struct bad_row {
	uint64_t line;
	size_t column;
	struct error cause;
};

/* Zeroed, it can be freed. */
struct inferred_schema {
	struct schema schema;
	bool declared;
	struct spelling *spellings; /* one for each column */
	struct records *records;    /* at the first row */
	size_t tree_limit;          /* as in struct records; the caller sets it */
	size_t threads;             /* likewise: how many may survey a regular file */

	/* A pipe's bad rows before its first good one are not read again, as there is no limit to their size. */
	uint64_t passed_count;
	struct bad_row passed[BAD_ROWS_TOLD];

	struct schema_column *columns;
	bool seen_whole;      /* the survey reached the end */
	bool long_first_line; /* it is one of `passed`, in a file too */
	uint64_t surveyed;    /* rows so far */
};

/* Copies the name and the declaration, which may be NULL. With one, the schema is then complete and never changes. */
bool inferred_schema_start(struct inferred_schema *inferred_schema, const char *name, const struct schema *declared,
			   bool table, struct error *error);
/* Of a pipe it sees the first rows, until the text's patience ends. */
bool inferred_schema_read(struct inferred_schema *inferred_schema, struct characters *text, struct error *error);
void inferred_schema_free(struct inferred_schema *inferred_schema);
