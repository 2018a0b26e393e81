/* Holds partial rows until the input ends, and gives them back in the order of their times.
 *
 * What outgrows its memory goes to a temporary file as sorted runs, which are merged. Input in order is one run. */
#pragma once

#include "cql/exec/budget.h"

/* Set the first three and leave the rest zero. A row's first word is its time. */
struct spool {
	size_t row_words;
	size_t room; /* bytes */
	struct budget *budget;

	struct buffer rows; /* while writing, those not yet in the file; then, shared out among the runs */
	bool disordered;
	int64_t last_time; /* of the file's last row */
	bool has_file;
	int file;
	uint64_t file_size;
	struct buffer runs; /* while reading, a heap by the time of the next row */
};

bool spool_add(struct spool *spool, const uint64_t *rows, size_t count, struct error *error);
/* Ends the writing. */
bool spool_rewind(struct spool *spool, struct error *error);
/* The time of the next row, or INT64_MAX if there is none. */
int64_t spool_next_time(const struct spool *spool);
/* Some of the rows of that time, which last until they are skipped. */
const uint64_t *spool_peek(const struct spool *spool, size_t *count);
bool spool_skip(struct spool *spool, size_t count, struct error *error);
void spool_free(struct spool *spool);
