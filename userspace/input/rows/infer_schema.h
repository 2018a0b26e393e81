/* The first pass over a file of rows, or over its start. It finds the file's format, its columns, and how the values of
 * each are written. */
#pragma once

#include <signal.h>

#include "userspace/input/rows/infer_type.h"
#include "userspace/input/rows/records.h"

enum { BAD_ROWS_REPORTED = 5 };

struct bad_row {
	uint64_t line;
	size_t column;
	struct error cause;
};

struct inference_options {
	size_t tree_limit;     /* as in struct records */
	size_t threads;        /* how many may inspect a regular file */
	uint64_t sample_size;  /* the bytes of a regular file's text after which it ends; 0 for no limit */
	const bool *inspected; /* for each possible column, or NULL for all; the others get no useful type */
	const volatile sig_atomic_t *stop; /* with no `sample_size`, it ends early once this is set; or NULL */
};

/* Zeroed, it can be freed. */
struct inferred_schema {
	struct schema schema;
	bool declared;
	struct column_format *formats;    /* one for each column */
	struct records *records;          /* at the first row */
	struct inference_options options; /* the caller sets them */

	/* A pipe's bad rows before its first good one are not read again, as there is no limit to their size. */
	uint64_t passed_count;
	struct bad_row passed[BAD_ROWS_REPORTED];

	struct schema_column *columns;
	struct type_inference *inferences; /* by column */
	bool seen_whole;                   /* the first pass reached the end */
	bool sampled;                      /* it ended at `sample_size`, and took that for the end */
	bool stopped;                      /* it ended at `stop` */
	bool long_first_line;              /* it is one of `passed`, in a file too */
	uint64_t rows_seen;                /* rows so far */
};

/* Copies the name and the declaration, which may be NULL. With one, the schema is then complete and never changes. */
bool inferred_schema_start(struct inferred_schema *inferred_schema, const char *name, const struct schema *declared,
			   bool table, struct error *error);
/* Of a pipe it sees the first rows, until its wait policy gives up. */
bool inferred_schema_read(struct inferred_schema *inferred_schema, struct text_reader *text, struct error *error);
/* The type and format that each of its columns would have, had the first pass seen this. */
void inferred_schema_find_formats(const struct inferred_schema *inferred_schema,
				  const struct type_inference *inferences, bool seen_whole,
				  struct column_format *formats);
/* Whether a column of this name may be a stream's time. */
bool inferred_schema_is_time_name(const char *name);
void inferred_schema_free(struct inferred_schema *inferred_schema);
