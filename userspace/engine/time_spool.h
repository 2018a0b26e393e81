/* Holds rows until the input ends, and gives them back in the order of their times, and else as they came.
 *
 * What outgrows its memory goes to a temporary file as sorted runs, which are merged. Input in order is one run. */
#pragma once

#include <aio.h>

#include "cql/exec/memory/budget.h"

/* Set the first three and leave the rest zero. A row's first word is its time. */
struct spool {
	size_t row_words; /* or 0: then a row's second word says how many it has in all */
	size_t room;      /* bytes */
	struct budget *budget;

	struct buffer rows; /* while writing, those not yet in the file; then, shared out among the runs */
	size_t count, longest;
	bool disordered;
	int64_t last_time;      /* of the last row added */
	int64_t file_last_time; /* and of the file's */
	bool has_file, rewound;
	int file;
	uint64_t file_size;
	struct buffer leaving; /* rows that are being written while more come */
	struct aiocb request;  /* for those */
	struct buffer runs;    /* while reading, a heap by the time of the next row */
};

static inline size_t spool_row_words(const struct spool *spool, const uint64_t *row)
{
	return spool->row_words ? spool->row_words : (size_t)row[1];
}

/* Rows end to end. */
bool spool_add(struct spool *spool, const uint64_t *rows, size_t words, struct error *error);
/* Ends the writing, if that has not been done. */
bool spool_rewind(struct spool *spool, struct error *error);
/* The time of the next row, or INT64_MAX if there is none. */
int64_t spool_next_time(const struct spool *spool);
/* Some of the rows of that time, which last until they are skipped. */
const uint64_t *spool_peek(const struct spool *spool, size_t *words);
bool spool_skip(struct spool *spool, size_t words, struct error *error);
void spool_free(struct spool *spool);
