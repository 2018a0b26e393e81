/* Gives running queries the new versions of their tables, after a reload. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

/* Fails, naming the cause, if a table that it uses has gone, or lacks or retypes one of its columns. */
bool swap_check(const struct standing *query, struct error *error);
/* Whether it cannot go on with the new versions, and must be compiled and started again. */
bool swap_needs_restart(const struct standing *query);
/* Between two switches, for one that has been checked and needs no restart. */
void swap_tables_in_turn(struct standing *query);
/* That has this called once the input which is queued by then has been taken, with the old versions. A query that is
 * leaving keeps those. */
void swap_tables(struct standing *query);
