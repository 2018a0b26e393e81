/* A join to the longest prefix. Each row has at most one match, so the table's columns are just expressions over the
 * address, and the query is planned as if there were no join. */
#pragma once

#include "cql/plan/resolve/query.h"

enum { LONGEST_TEXT_LIMIT = 2048 }; /* a leaf sets aside room for its longest key */

/* Of `address <<= column`, where the column is of the source with that bit and the address is not: the column; else
 * NULL. */
const struct expr *lpm_join_network(const struct expr *condition, uint64_t source);
/* If the source is joined ON such a condition, makes its columns stand for the match's, and returns a condition that
 * holds where there is one. Else NULL. */
const struct expr *lpm_join_resolve(struct compiler *compiler, struct names *names, struct source *source);
/* Whether an address lies in any network of a query of one column, if that is a plain view of a table; else NULL. */
const struct expr *longest_member(struct compiler *compiler, struct names *names, const struct expr *address,
				  const struct body *body);
