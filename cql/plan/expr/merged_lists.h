/* Merges comparisons of a column with constants that are joined by OR into one IN list, which is searched and not
 * walked. The same goes for their negations joined by AND.
 *
 * This is for computing an expression. A plan keeps it as it was written, since saved state and kernel tables are known
 * by the plan's expressions. */
#pragma once

#include "cql/plan/expr/expr.h"

/* An expression with the same value, and the same failures. */
const struct expr *expr_merge_lists(struct arena *arena, const struct expr *expr);
