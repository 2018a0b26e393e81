/* Reads a stream or table from CSV, JSON Lines or XML, in a file or a pipe; or a table from a list of networks or a
 * MaxMind DB file. The content tells which. */
#pragma once

#include <signal.h>

#include "cql/types/error.h"
#include "cql/types/row_batch.h"
#include "cql/types/schema.h"

enum rows_status {
	ROWS_MORE, /* perhaps with no rows, if a pipe has none now */
	ROWS_END,
	ROWS_FAILED, /* the rest cannot be read; the error names the file, the cause and the place */
};

struct column_mentions;

struct rows_options {
	const char *name, *path; /* `-` is stdin */
	const struct schema
		*declared; /* by CREATE STREAM, or NULL: then names come from the header, types from the values */
	bool table;
	struct notices *notices; /* a bad row is reported with its line and column, and left out */
	size_t threads;          /* the most that may parse a regular file; 0 means 1 */
	/* If not NULL, the schema of a large regular file is guessed from its start. It must last. See rows_confirm. */
	const struct column_mentions *mentions;
	const volatile sig_atomic_t *stop; /* it makes a pass over a whole file for its columns fail; or NULL */
};

struct rows;

/* With no declaration it reads enough to know the columns, and so may wait for a pipe's first rows. It copies what it
 * needs of the options. */
struct rows *rows_open(const struct rows_options *options, struct error *error);
/* The same, but one row may take a quarter of `max_memory` while it is parsed, in place of 32 MiB, and threads
 * keep within threads_memory of it. 0 changes nothing. */
struct rows *rows_open_within(const struct rows_options *options, size_t max_memory, struct error *error);
/* Says how many rows were bad, so the notices must last until then. Takes NULL too. */
void rows_close(struct rows *rows);

const struct schema *rows_schema(const struct rows *rows);
/* Before the first read: columns that are not wanted may be left NULL and unchecked. The time always is wanted, and a
 * row without it is bad. */
void rows_want(struct rows *rows, const bool *wanted);

/* Whether the schema rests on a guess that has not been found right. Reading checks it, and fails if it is wrong. */
bool rows_are_guessed(const struct rows *rows);
/* After rows_want: whether the schema is right, as far as the wanted and the mentioned columns go. If not, what was
 * read and said is void, and the file must be opened again with no guess. Before the file's end this takes a pass over
 * it. */
bool rows_confirm(struct rows *rows);
/* Whether a read has failed because the guess is wrong. */
bool rows_were_misguessed(const struct rows *rows);

/* Gives the next rows, which last until the next call; or NULL. They come only with ROWS_MORE. It never waits for a
 * pipe, nor holds back rows that have arrived. Only the wanted columns have arrays. Not for a MaxMind DB file. */
enum rows_status rows_read_batch(struct rows *rows, const struct row_batch **batch, struct error *error);
/* The same for any file, as up to `room` rows of the schema's width. Each value has its column's type, or is NULL. A
 * reader is used with one of these two calls only. */
enum rows_status rows_read(struct rows *rows, struct value *values, size_t room, size_t *count, struct error *error);
/* For a pipe, a descriptor to poll when a read gave no rows; -1 for a regular file. */
int rows_descriptor(const struct rows *rows);
/* In bytes; `total` is 0 for a pipe. */
void rows_position(const struct rows *rows, uint64_t *done, uint64_t *total);
uint64_t rows_bad_count(const struct rows *rows);
