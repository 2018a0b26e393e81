/* A join holds each row of one input, as a row of the other may yet come to match it. Over captures that can be read
 * twice, a first run without that input's packets learns every key that the other ever has. The scan of the second run
 * then leaves out the packets with any other key. */
#pragma once

#include "cql/plan/plan.h"

struct join_filter {
	const struct node *join;  /* or NULL if the plan has none that would gain */
	size_t side;              /* the input that is filtered */
	size_t key;               /* which of its keys */
	size_t scan;              /* of that input's rows */
	const struct expr *value; /* that key, over the columns of packets */
};

struct join_filter join_filter_find(const struct plan *plan);
/* What stands for a key that is not NULL. Two keys may have the same. */
int64_t join_filter_number(const struct value *key);
/* A plan whose scan takes only the packets whose key has a number in the set; with NULL, none. It lasts as long as the
 * original, the set and the arena. */
const struct plan *join_filter_apply(struct arena *arena, const struct plan *plan, struct join_filter filter,
				     const struct number_set *set);
