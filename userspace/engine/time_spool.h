/* Holds records until the input ends, and gives them back in the order of their times; those of one time as they came.
 *
 * It is an external merge sort: what outgrows its memory goes to a temporary file as sorted runs. Input that is in
 * order makes one run. A record should hold many rows of one time, as it is sorted and merged as a whole. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "userspace/system/temp_file.h"

enum { TIME_SPOOL_ROOMS = 3 }; /* it takes up to about this many times its `room` from the budget */

struct time_spool {
	size_t room; /* bytes of records that it gathers before it writes them */
	struct budget *budget;

	struct buffer records; /* while adding, those not yet in the file; then, a window on each run */
	size_t count;          /* of the former */
	bool disordered;       /* likewise */
	int64_t last_time;     /* of the last of those */
	size_t longest;        /* bytes of any record */

	struct temp_file file;
	int64_t file_last_time;
	struct buffer leaving; /* records that are being written while more come */
	struct buffer runs;    /* while reading, a heap by the time of each one's next record */
};

static inline struct time_spool time_spool_new(size_t room, struct budget *budget)
{
	return (struct time_spool){ .room = room, .budget = budget, .file.contents = "closed windows" };
}

/* A good size for a record. Merging needs memory for the longest record, once for each run. */
size_t time_spool_record_words(const struct time_spool *spool);
/* Returns room for a new record, to be filled before the next call; or NULL. */
uint64_t *time_spool_add(struct time_spool *spool, int64_t time, size_t words, struct error *error);
/* Once, after the last has been added. */
bool time_spool_rewind(struct time_spool *spool, struct error *error);
/* The time of the next record, or INT64_MAX if there is none. */
int64_t time_spool_next_time(const struct time_spool *spool);
/* That record, which lasts until it is skipped. */
const uint64_t *time_spool_peek(const struct time_spool *spool, size_t *words);
bool time_spool_skip(struct time_spool *spool, struct error *error);
void time_spool_free(struct time_spool *spool);
