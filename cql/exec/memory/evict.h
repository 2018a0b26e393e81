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

/* Ranks rows by how many others share their `grouped` columns, if there are any such columns. It counts in counters
 * that groups may share, which only adds a little to the small ones. */
struct group_sizes {
	struct op *op;
	const struct zset *pane;
	const struct exprs *grouped;
	size_t spared;          /* rows in which this word is set are left out; or 0 */
	struct buffer counters; /* for the caller to free */
	int64_t largest;
	size_t asked, in_largest;
};

static inline bool group_sizes_spares(const struct group_sizes *sizes, const struct entry *entry)
{
	return sizes->spared && entry->words[sizes->spared];
}

bool group_sizes_count(struct group_sizes *sizes);
int64_t group_sizes_importance(const struct group_sizes *sizes, const struct entry *entry, int64_t otherwise);
/* As evict_takes. But if a few groups hold most of the rows, the largest lose half of theirs instead, so that a flood
 * to one target cannot push out all the rest. */
bool group_sizes_takes(struct group_sizes *sizes, struct evict *evict, int64_t importance);

/* Whether rows ever leave below it, other than by being evicted. Then only the window that they leave may evict: a row
 * that was dropped further up would be missed for as long as equal ones keep coming. */
bool evict_rows_expire(const struct node *node);

/* When memory is short. */
static inline bool evict_is_worth_sweeping(const struct zset *zset)
{
	return 8 * zset->dead > zset->table.count;
}

/* The pane with the most rows, if it has enough to evict some; else NULL. */
struct pane *evict_fullest_pane(const struct op *op);
/* The rows of a pane that the operators above hold too. */
struct sent_rows {
	size_t end;           /* they lie before this offset, which is kept true; SIZE_MAX if all do */
	struct zset *changes; /* gets what has changed among them */
};

/* Takes the lighter half of the operator's rows out of a pane. If `key_count` is not -1, they are partial aggregates
 * whose first so many columns are keys, and their totals stay as keyless rows. See group_sizes for `grouped`.
 * `sent` may be NULL. */
bool evict_rows(struct op *op, struct zset *pane, ptrdiff_t key_count, const struct exprs *grouped,
		struct sent_rows *sent);
