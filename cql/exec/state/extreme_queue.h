/* The MIN or MAX of numbers that leave in the order that they came. Only those that no later one has beaten can ever be
 * the answer. They wait in a queue from the best, which is the oldest, to the worst, so each costs constant time.
 *
 * A queue is a ring of entries in a listed Z-set, which all the groups of a fold use. It is named by one word of its
 * group's state: the link to its oldest entry, or 0. The greatest rank is the best. */
#pragma once

#include "cql/exec/state/zset.h"

enum { EXTREME_RANK = 1, EXTREME_OLDER, EXTREME_NEWER, EXTREME_WORDS }; /* after the weight */

/* Some rows, each with its group's state, in which the queue is the word `offset`. */
struct extreme_rows {
	int64_t *const *states;
	size_t offset, count;
	bool one_state; /* all the states are the same one */
	const int64_t *ranks;
	const int64_t *weights; /* negative for rows that leave, and 0 for those that have no value */
};

bool extreme_queue_add(struct zset *entries, struct extreme_rows rows, struct error *error);

/* The queue must not be empty. */
static inline int64_t extreme_queue_best(const struct zset *entries, int64_t queue)
{
	return zset_at(entries, (link_t)queue)->words[EXTREME_RANK];
}

/* Removes the dead entries. The queues are the word `offset` of each group. */
void extreme_queue_sweep(struct zset *entries, struct zset *groups, size_t offset);
