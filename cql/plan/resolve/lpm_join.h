/* Longest-prefix joins. Each row has at most one match, so the table's columns become expressions over the address, and
 * the query is planned as if there were no join. */
#pragma once

#include "cql/plan/resolve/query.h"

enum { LPM_TEXT_LIMIT = 2048 }; /* bytes; buffers for keys are sized for the longest text */

/* If the condition is `address <<= column`, and only the column is of the source with that bit, returns the column.
 * Else NULL. */
const struct expr *lpm_join_network(const struct expr *condition, uint64_t source);
/* If the source is joined ON such a condition, replaces its columns by those of the match, and returns a condition that
 * is TRUE where there is a match. Else NULL. */
const struct expr *lpm_join_resolve(struct compiler *compiler, struct query_context *context, struct source *source);
/* `address IN (query)` as a lookup, if the query only filters and projects a table of networks. Else NULL. */
const struct expr *lpm_join_member(struct compiler *compiler, struct query_context *context, const struct expr *address,
				   const struct body *body);
