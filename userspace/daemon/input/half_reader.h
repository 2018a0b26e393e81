/* Copies the half that has been switched out into the queries' queues. Queries that share a kernel table share the
 * copy: one scan drains the table for all whose totals are among its own. */
#pragma once

#include "userspace/daemon/input/input_queue.h"

struct standing;
struct standing_context;

struct scan_reader {
	struct standing *query;
	size_t scan;
	size_t leader;              /* the place of the reader whose drain gives it its rows; perhaps its own */
	uint8_t places[CELL_LIMIT]; /* of its totals among that one's */
};

/* Zeroed, it has nothing to read. */
struct half_reader {
	struct scan_reader *scans;
	size_t scan_count;
	struct standing *next;            /* the query whose drains come next; NULL once all are done */
	struct chunk *chunk;              /* that is being filled, or NULL */
	const struct scan_reader *filler; /* by the drain of this one */
};

/* The target for the kernel source of a query in the daemon. */
struct call_target half_reader_target(void);

/* After monitor_wait: decides which queries read the half, and queues what they must know before its rows. */
bool half_reader_begin(struct standing_context *context, struct standing *queries, struct error *error);
/* Copies about a chunk for each scan of one query. */
bool half_reader_copy(struct standing_context *context, struct error *error);
/* Once all has been copied: queues the calls that end the half. */
void half_reader_end(struct standing_context *context, struct standing *queries);
/* Frees what it holds. */
void half_reader_close(struct half_reader *reader);
