/* Keeps some of a Z-set's live entries in the order of their keys, with their weights added up: a treap. */
#pragma once

#include "cql/exec/state/zset.h"

/* Such a Z-set's entries have these words after their weight. */
enum { TREE_LEFT = 1, TREE_RIGHT, TREE_TOTAL, TREE_WORDS };

/* Returns the new root, after an entry's weight has changed from `before`. It is in the tree while it is alive. */
link_t tree_update(const struct zset *zset, link_t root, struct entry *entry, int64_t before);

static inline int64_t tree_total(const struct zset *zset, link_t root)
{
	return root ? zset_at(zset, root)->words[TREE_TOTAL] : 0;
}

/* The entry that holds the row of that rank, from 0. */
struct entry *tree_select(const struct zset *zset, link_t root, int64_t rank);
