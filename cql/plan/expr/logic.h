/* The conditions of a packet filter, which unlike SQL's comparisons are never NULL: `tcp`, and `x & mask`. */
#pragma once

#include "cql/plan/expr/expr.h"

/* The condition, with FALSE where it would be NULL. */
const struct expr *logic_never_null(struct compiler *compiler, const struct expr *condition);
/* For a clause that treats NULL as FALSE anyway, such as WHERE: the condition without its needless IS TRUE tests. */
const struct expr *logic_as_filter(struct compiler *compiler, const struct expr *condition);
/* Whether its value may depend on logic_never_null. `filter` says that it is in such a clause. `expr` may be NULL. */
bool logic_shows_null_as_false(const struct expr *expr, bool filter);
