/* How many more rows a live circuit has memory for.
 *
 * A window or a join cannot let a row go early, so rows are refused before they enter: a leaf moves the groups that
 * would not fit to its `other`. Each row is taken to need new entries all the way to the root. */
#pragma once

#include "cql/exec/scheduler.h"

/* The most that a row which this operator sends takes in those above it. */
size_t room_of_row(const struct op *op);

/* Of that, what a leaf's row takes only if it is the first of its group in the first grouping above; and a bit for each
 * of the leaf's keys that decide its group. The cost is 0 where that is not known. */
struct room_group {
	size_t cost;
	uint64_t keys;
};

struct room_group room_of_group(const struct op *leaf);

/* What the scheduler would take if all that it holds changed at once. */
size_t room_promised(const struct scheduler *scheduler);
/* The allowance within which that would fit, and `more` bytes be let in too. */
size_t room_needed(const struct scheduler *scheduler, size_t more);
/* What is there for the rows of one tick. */
size_t room_now(struct scheduler *scheduler);
/* The same, once groups that can evict have made way for rows that would take `wanted`. */
bool room_make(struct scheduler *scheduler, size_t wanted, size_t *room);
