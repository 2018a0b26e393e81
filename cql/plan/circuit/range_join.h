/* Plans a join to a table of ranges, such as `ip BETWEEN first AND last`, as a search of an interval index. */
#pragma once

#include "cql/plan/circuit/build.h"

/* Whether the conditions give expressions over that source a lower and an upper bound from other sources. */
bool range_join_has_bounds(struct compiler *compiler, const struct exprs *conditions, size_t source);
/* The join of `left` to `right`, which is that source of the FROM. NULL unless the conditions have such bounds, and
 * `right` only filters and projects a table that never changes. The caller sets the kind of join. */
struct node *range_join_build(struct builder *builder, struct node *left, const struct node *right, size_t source,
			      const struct exprs *conditions);
