/* The daemon's tables: those in force, and earlier versions for as long as a query needs them. */
#pragma once

#include "cql/plan/plan.h"
#include "userspace/daemon/config.h"
#include "userspace/daemon/tables/loaded_table.h"

struct table_set {
	struct loaded_table *tables[CONFIG_TABLE_LIMIT];
	size_t count;
};

/* Zeroed, it is empty. */
struct table_versions {
	struct table_set current;
	struct loaded_table *versions; /* all that it owns */
	struct loading_budget loading_budget;
	const struct schema *schemas[CONFIG_TABLE_LIMIT];
};

/* NULL if there is none. It may have failed. */
struct loaded_table *table_versions_find(const struct table_versions *table_versions, const char *name);
/* The first in force that has failed, or NULL. */
const struct loaded_table *table_versions_find_failed(const struct table_versions *table_versions);
/* Lets a query be compiled with the tables in force. */
void table_versions_offer(struct table_versions *table_versions, struct plan_options *options);
/* For a plan that has just been compiled with them. */
bool table_versions_attach(const struct table_versions *table_versions, const struct plan *plan,
			   struct notices *notices, struct error *error);
/* Of every version that it owns. */
size_t table_versions_memory(const struct table_versions *table_versions);

struct standing;

/* Frees what is neither in force nor needed by one of these queries. */
void table_versions_free_unused(struct table_versions *table_versions, const struct standing *queries);
