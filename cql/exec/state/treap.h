/* A treap over entries of a Z-set, ordered by key. Each node holds the total weight of its subtree. */
#pragma once

#include "cql/exec/state/zset.h"

/* The words that follow the weight in each entry. */
enum { TREAP_LEFT = 1, TREAP_RIGHT, TREAP_TOTAL, TREAP_WORDS };

/* Call after an entry's weight has changed from `before`. A weight of 0 removes it. Returns the new root. */
link_t treap_update(const struct zset *zset, link_t root, struct entry *entry, int64_t before);

static inline int64_t treap_total(const struct zset *zset, link_t root)
{
	return root ? zset_at(zset, root)->words[TREAP_TOTAL] : 0;
}

/* The entry that holds the row of that rank. Ranks start at 0, and count each entry by its weight. */
struct entry *treap_select(const struct zset *zset, link_t root, int64_t rank);
