/* Gives a plan the tables that it reads. */
#pragma once

#include "cql/plan/plan.h"
#include "cql/types/prefix_table.h"

/* Whether the input is a table that must be attached. The rows of a change log are pushed instead. */
static inline bool plan_needs_table(const struct plan *plan, size_t input)
{
	return plan->inputs[input].table;
}

/* Builds the table's indexes that the plan needs, and checks its limits. `notices` may be NULL. */
bool plan_prepare_table(const struct plan *plan, size_t input, struct prefix_table *prefix_table,
			struct notices *notices, struct error *error);
/* The table must have been prepared. Unless the plan is `depends_on_tables`, a new one can be attached between two
 * batches. */
void plan_attach_table(const struct plan *plan, size_t input, const struct prefix_table *prefix_table);
