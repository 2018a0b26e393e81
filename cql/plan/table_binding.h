/* Gives a plan the tables that it reads. */
#pragma once

#include "cql/plan/plan.h"
#include "cql/types/prefix_table.h"

/* Whether the input is a table that needs a prefix table. A change log is fed instead. */
static inline bool plan_needs_table(const struct plan *plan, size_t input)
{
	return plan->inputs[input].table;
}

/* Builds the indexes that the plan needs of it, and checks that it can serve. `notices` may be NULL. */
bool plan_prepare_table(const struct plan *plan, size_t input, struct prefix_table *prefix_table,
			struct notices *notices, struct error *error);
/* Once it has been prepared. Unless the plan is `rigid` this can be done again, between two batches of rows. */
void plan_attach_table(const struct plan *plan, size_t input, const struct prefix_table *prefix_table);
