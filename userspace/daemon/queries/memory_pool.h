/* The daemon's one memory rule.
 *
 * Everything is charged to one pool as it is used: the config's tables, the queries' state, and what is in transit,
 * which is queued input, answers and commits. State may take all that the rest leave, less headroom for the next time
 * slice and the next answer: a sixteenth of the pool, and as much as answers recently took. While state fits, no query
 * is limited. When it does not, the shares are max-min fair: a query with less than an equal part keeps what it has and
 * may grow, and the largest ones shrink to one common size. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

struct memory_pool {
	size_t size;
	size_t in_flight;   /* held by the batch that the writer has */
	size_t answer_peak; /* the most that answers recently took */
	int64_t decayed_at; /* when that was last lowered, on the boot clock */
};

/* The most that is lent to queued input, and to answers. A replay must fit in the first. */
static inline size_t pool_input_limit(const struct memory_pool *pool)
{
	return pool->size / 4;
}

static inline size_t pool_answer_limit(const struct memory_pool *pool)
{
	return pool->size / 4;
}

/* All that is charged now. */
size_t pool_used(const struct memory_pool *pool, const struct standing_context *context,
		 const struct standing *queries);
/* What all queries' state may take now. */
size_t pool_state_room(struct memory_pool *pool, const struct standing_context *context);
/* The most that one query's state may take of that room. */
size_t pool_share(size_t room, const struct standing *queries, const struct standing *query);
/* A query that holds more than its share, or NULL. */
struct standing *pool_find_excess(size_t room, struct standing *queries);
/* What the pool has for tables and for new queries' least memory, if all state shrank as far as it can. */
size_t pool_spare(const struct memory_pool *pool, const struct standing_context *context,
		  const struct standing *queries);
