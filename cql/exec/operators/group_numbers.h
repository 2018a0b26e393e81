/* The folds of a GROUP BY whose rows leave again, where those keep their values and the values are numbers. They have a
 * queue (state/extreme_queue.h) or a tree (state/number_tree.h) for each group, in place of group_values.h's treap. */
#pragma once

#include "cql/exec/operators/group_table.h"

/* Sets the fold's `numbers`, for one that would have a treap, and prepares its Z-set for that. */
void group_numbers_start(struct group_table *table, size_t fold);
/* The rows' count is left to the caller. */
bool group_numbers_add(struct group_table *table, size_t fold, struct accumulator_rows rows);
/* NULL for a group with no values. */
struct value group_numbers_read(const struct group_table *table, size_t fold, const struct entry *group,
				const struct expr *call);
/* Removes what is dead. With `all` it gives back all spare memory too. */
bool group_numbers_sweep(struct group_table *table, size_t fold, bool all);
