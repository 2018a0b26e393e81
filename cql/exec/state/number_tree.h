/* Numbers with weights, in order, that come and go in any order: a B+ tree whose slots also hold the weight below them.
 * It does for numbers what treap.h does for any values, with far fewer cache misses.
 *
 * Its nodes are the entries of a listed Z-set, which all the groups of a fold use. A tree is named by one word of its
 * group's state: the link to its root, or 0. */
#pragma once

#include "cql/exec/state/zset.h"

enum { NUMBER_TREE_WORDS = 4 };

/* Adds to a number's weight, which never falls below zero. `root` must not lie in `nodes`. */
bool number_tree_add(struct zset *nodes, int64_t *root, int64_t number, int64_t weight, struct error *error);

/* These take a tree that is not empty. */
int64_t number_tree_total(const struct zset *nodes, int64_t root);
/* The number that has so much weight before it. */
int64_t number_tree_select(const struct zset *nodes, int64_t root, int64_t before);
/* The bits that any of its numbers has. */
int64_t number_tree_or(const struct zset *nodes, int64_t root);

/* Removes the dead nodes. The trees are the word `offset` of each group. */
bool number_tree_sweep(struct zset *nodes, struct zset *groups, size_t offset, struct error *error);
