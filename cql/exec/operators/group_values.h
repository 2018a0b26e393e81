/* The values that groups keep for DISTINCT, for percentiles, and for extremes that rows can leave.
 *
 * The last two are kept in order, in treaps. But over files, where no state is saved or evicted, the numbers for a
 * percentile are only counted (value_counts.h), which is many times faster if each is there for few answers. */
#pragma once

#include "cql/exec/operators/group_table.h"

/* Decides how a fold keeps its values, if it does, in that Z-set. */
bool group_values_start(struct group_table *table, size_t fold, struct zset *values);
/* `columns` are the groups' keys and then the fold's values. */
bool group_values_add(struct group_table *table, size_t fold, const struct vector *columns, size_t width,
		      struct accumulator_rows rows);
/* Which of so many values, counted from 1, is a MIN, a MAX or a percentile. */
int64_t group_values_rank(const struct expr *call, int64_t total);
/* What a treap gives for the call. A TEXT lasts until the next row is added. */
struct value group_values_read(const struct group_table *table, size_t fold, const struct entry *group,
			       const struct expr *call);
/* Takes a group's values from the merge of their spilled runs. Its distinct accumulators are made anew, and its treaps
 * get just the values that its measures will read. */
bool group_values_load(struct group_table *table, struct entry *group);
/* As op_type.before_spill. */
bool group_values_spill(struct op *op);
/* About how many values a group holds. It is exact from `least` on. */
size_t group_values_count(const struct group_table *table, const struct entry *group, size_t least);
/* Removes the dead values; and with `all`, those of groups that are gone or frozen too. */
bool group_values_sweep(struct group_table *table, bool all);
/* As op_type.rebuild. */
bool group_values_rebuild(struct op *op);
