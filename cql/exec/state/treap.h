/* A treap over entries of a Z-set, ordered by key. Each node holds the total weight of its subtree. */
#pragma once

#include "cql/exec/state/zset.h"

/* The words that follow the weight in each entry. */
enum { TREE_LEFT = 1, TREE_RIGHT, TREE_TOTAL, TREE_WORDS };

/* Call after an entry's weight has changed from `before`. A weight of 0 removes it. Returns the new root. */
link_t tree_update(const struct zset *zset, link_t root, struct entry *entry, int64_t before);

static inline int64_t tree_total(const struct zset *zset, link_t root)
{
	return root ? zset_at(zset, root)->words[TREE_TOTAL] : 0;
}

/* The entry that holds the row of that rank. Ranks start at 0, and count each entry by its weight. */
struct entry *tree_select(const struct zset *zset, link_t root, int64_t rank);
