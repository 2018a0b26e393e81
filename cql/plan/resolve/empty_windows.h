/* Whether an aggregate with no GROUP BY has its one row for a window that is empty.
 *
 * Live it always has. From files, the row is left out where nothing but the printing depends on it. */
#pragma once

#include "cql/plan/resolve/query.h"

/* For a SELECT that is otherwise resolved. */
bool empty_windows_count(struct compiler *compiler, const struct select *select, bool outermost);
