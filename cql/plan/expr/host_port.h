/* `host` and `port`. In a comparison they mean either end of a packet; once grouped by, they are the group's key. */
#pragma once

#include "cql/plan/expr/expr.h"

/* The first host or port in it that is no part of one of the keys, or NULL. `keys` may be NULL. */
const struct expr *ends_find_ungrouped(const struct exprs *keys, const struct expr *expr);
/* Refuses an expression that has one. */
void ends_refuse_ungrouped(struct compiler *compiler, const struct exprs *keys, const struct expr *expr);
/* The same, for the aggregates in an expression, which may be NULL. */
void ends_check_aggregates(struct compiler *compiler, const struct exprs *keys, const struct expr *expr);
/* As function_call, but a comparison of an end that is not among the keys is made for either end. */
const struct expr *ends_call(struct compiler *compiler, const struct exprs *keys, struct expr call);
/* For GROUP BY host or port: that the second end puts a row in another group than the first did. NULL if the keys have
 * no ends. */
const struct expr *ends_differ(struct compiler *compiler, const struct exprs *keys);
