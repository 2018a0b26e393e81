/* The daemon's tables: those in force, and earlier versions for as long as a query needs them. */
#pragma once

#include "cql/plan/plan.h"
#include "userspace/daemon/config.h"
#include "userspace/daemon/tables/loaded_table.h"

struct lineup {
	struct named_table *tables[CONFIG_TABLE_LIMIT];
	size_t count;
};

/* Zeroed, it is empty. */
struct atlas {
	struct lineup current;
	struct named_table *versions; /* all that it owns */
	struct intake_room intake;
	const struct schema *schemas[CONFIG_TABLE_LIMIT];
};

/* NULL if there is none. It may have failed. */
struct named_table *atlas_find(const struct atlas *atlas, const char *name);
/* The first in force that has failed, or NULL. */
const struct named_table *atlas_find_failed(const struct atlas *atlas);
/* Lets a query be compiled with the tables in force. */
void atlas_offer(struct atlas *atlas, struct plan_options *options);
/* For a plan that has just been compiled with them. */
bool atlas_attach(const struct atlas *atlas, const struct plan *plan, struct notices *notices, struct error *error);
/* Of every version that it owns. */
size_t atlas_memory(const struct atlas *atlas);

struct standing;

/* Frees what is neither in force nor needed by one of these queries. */
void atlas_sweep(struct atlas *atlas, const struct standing *queries);
