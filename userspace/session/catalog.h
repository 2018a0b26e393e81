/* What the names in one query stand for. The names are taken from its syntax tree and looked up before it is compiled:
 * among the files given, then in the daemon's store, and for a query that will run in the daemon, in the daemon. */
#pragma once

#include "cql/plan/plan.h"
#include "userspace/session/daemon_names.h"
#include "userspace/session/named_files.h"
#include "userspace/session/stored_names.h"

/* Set up the first three as their headers say, and leave the rest zero. */
struct catalog {
	struct named_files files;
	struct stored_names stored;
	struct daemon_names daemon;

	struct parsed_text query;
	bool incomplete; /* some name is neither among the files nor in the store */

	/* What the last plan was compiled with. */
	const struct schema **schemas;
	char *stored_definitions;
};

/* Parses the query, opens the files, and looks up each name, also those in the definitions that it finds. A name that
 * is not found is no error yet: the compiler reports it, with its place. */
bool catalog_look_up(struct catalog *catalog, const char *text, size_t length, struct error *error);
/* Where a stored query and a table of the daemon have the same name, lets the name stand for the table. */
void catalog_prefer_daemon_tables(struct catalog *catalog);

/* These fill in the names among `options`. A plan must be freed before the next is compiled, and before the catalog is.
 */
struct plan *catalog_compile(struct catalog *catalog, const char *text, size_t length, struct plan_options options,
			     struct error *error);
/* With the daemon's definitions, which must have been fetched, and its tables. The plan is not for running. */
struct plan *catalog_compile_as_daemon(struct catalog *catalog, const char *text, size_t length,
				       struct plan_options options, struct error *error);

/* Starts reading one of a plan's inputs, from its file or from the store. */
bool catalog_start_input(const struct catalog *catalog, const struct input *input, struct row_source *row_source,
			 struct error *error);
void catalog_free(struct catalog *catalog);
