/* Frees the memory of a group table in a live query, by moving its less important groups to `other`. */
#pragma once

#include "cql/exec/operators/group_table.h"

/* About how much more the operators above need to hold all of so many groups, whose keys are like those of `groups`. It
 * is 0 if they keep only some. */
size_t group_table_memory_above(const struct group_table *table, const struct zset *groups, size_t count);
/* Whether that would free something. */
bool group_table_can_evict(const struct group_table *table, const struct zset *groups);
/* Moves the less important half of the groups to `other`, and leaves them with no weight. With DISTINCT those are the
 * ones with the fewest values. Or else it freezes the few groups that hold most of the values. */
bool group_table_evict(struct group_table *table, struct zset *groups);
/* Then, or at any time: removes the groups of no rows and no flags, and the values that no group needs. */
bool group_table_sweep(struct group_table *table, struct zset *groups);
