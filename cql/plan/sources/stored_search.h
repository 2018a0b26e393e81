/* Turns conditions on a stored query's rows into a search, by which the store skips the blocks that cannot match. */
#pragma once

#include "cql/plan/resolve/query.h"

/* Sets the input's search and time range. The conditions are over its source's columns. Any that a search cannot
 * express are left out. */
void stored_search_build(struct compiler *compiler, struct input *input, const struct exprs *conditions);
/* Whether a condition only compares the time with a constant, so that the input's `from` and `to` take it in, and every
 * time between those two meets it. */
bool stored_search_is_time_bound(const struct schema *schema, const struct expr *condition);
