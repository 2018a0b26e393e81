/* Chooses the rows or groups that give way when memory is short. */
#pragma once

#include "cql/exec/operators/operator.h"

enum { EVICT_CLASSES = 256 };

/* Picks the lighter half of some things, in two passes and with no sorting. Zeroed, it has counted none. */
struct evict {
	size_t classes[EVICT_CLASSES], count;
	size_t class, quota; /* all of the lighter classes go, and the first so many of this one */
};

/* First each is counted. No weight is negative. */
void evict_count(struct evict *evict, int64_t weight);
/* False if there were none. */
bool evict_decide(struct evict *evict);
/* Then each is asked about, once. */
bool evict_takes(struct evict *evict, int64_t weight);

/* The pane with the most rows, if it has enough to evict some; else NULL. */
struct pane *evict_fullest_pane(const struct op *op);
/* Takes the lighter half of the operator's rows out of a pane. If `key_count` is not -1, they are partial aggregates
 * whose first so many columns are keys, and their totals stay as keyless rows. Rows that share their `grouped` columns
 * with many others are the heavier. What has changed is added to `changes`, unless that is NULL. */
bool evict_rows(struct op *op, struct zset *pane, ptrdiff_t key_count, const struct exprs *grouped,
		struct zset *changes);
