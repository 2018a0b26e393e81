/* The names that only a running daemon can tell: all its definitions, and the columns of the tables in its config. They
 * let a client check a query that will run in the daemon. A daemon that takes over a second to answer has no names. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

struct daemon_table {
	struct schema schema;
	struct daemon_table *next;
};

/* Set the first, and leave the rest zero. */
struct daemon_names {
	const char *runtime_dir;
	char *definitions;           /* CREATE statements, once they have been fetched */
	struct daemon_table *tables; /* those that have been found */
};

/* False if the daemon does not answer. */
bool daemon_names_fetch_definitions(struct daemon_names *daemon);
/* Whether the daemon has such a table, which is then among `tables`. */
bool daemon_names_find_table(struct daemon_names *daemon, const char *name);
void daemon_names_free(struct daemon_names *daemon);
