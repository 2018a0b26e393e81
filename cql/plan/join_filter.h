/* A join holds each row of one input, as a row of the other may yet come to match it. Over captures that can be read
 * twice, a first run without that input's packets learns every key that the other ever has. The scan of the second run
 * then leaves out the packets with any other key, or for NOT IN those with one of these. */
#pragma once

#include "cql/plan/plan.h"

/* Which rows of a join's input can show in the answer. */
enum kept_rows { KEPT_ALL, KEPT_MATCHED, KEPT_UNMATCHED };

struct join_filter {
	const struct node *join; /* or NULL if the plan has none that would gain */
	size_t side;             /* the input that is filtered */
	enum kept_rows kept;
	size_t key;               /* which of its keys */
	size_t scan;              /* of that input's rows */
	const struct expr *value; /* that key, over the columns of packets */
};

struct join_filter join_filter_find(const struct plan *plan);
/* What stands for a key in the set, or false if it is left out of that. Two keys may have the same number only where
 * that keeps more packets. */
bool join_filter_number(struct join_filter filter, const struct value *key, int64_t *number);
/* A plan whose scan takes only the packets that may be kept, going by the set, which is NULL if it is empty. It lasts
 * as long as the original, the set and the arena. */
const struct plan *join_filter_apply(struct arena *arena, const struct plan *plan, struct join_filter filter,
				     const struct number_set *set);
