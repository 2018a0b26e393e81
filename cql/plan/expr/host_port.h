/* `host` and `port`. In a comparison they mean either end of a packet; once grouped by, they are the group's key. */
#pragma once

#include "cql/plan/expr/expr.h"

/* The first host or port in the expression that is not part of a group key, or NULL. `keys` may be NULL. */
const struct expr *host_port_find_ungrouped(const struct exprs *keys, const struct expr *expr);
/* Refuses an expression that has one. */
void host_port_refuse_ungrouped(struct compiler *compiler, const struct exprs *keys, const struct expr *expr);
/* The same, for the aggregates in an expression, which may be NULL. */
void host_port_check_aggregates(struct compiler *compiler, const struct exprs *keys, const struct expr *expr);
/* As function_call, but a comparison of a host or port that is not a group key tests both ends of the packet. */
const struct expr *host_port_call(struct compiler *compiler, const struct exprs *keys, struct expr call);
/* For GROUP BY host or port: the condition that a packet's two ends fall in different groups. NULL if the keys have
 * neither. */
const struct expr *host_port_ends_differ(struct compiler *compiler, const struct exprs *keys);
