/* Turns conditions on a stored query's rows into a search, by which the store skips what cannot meet them. */
#pragma once

#include "cql/plan/resolve/query.h"

/* The conditions are over the columns of a source that is this input. Whatever it cannot express is left out. */
void pushdown_input(struct compiler *compiler, struct input *input, const struct exprs *conditions);
