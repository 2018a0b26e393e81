/* Asks the daemon for the views and streams that are registered in it. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "cql/types/error.h"

/* One stream's CREATE statement, or with an empty name a script of every definition. The caller frees it. NULL on
 * error, as from connection_ask. */
char *definitions_ask(const char *runtime_dir, const char *name, int64_t timeout, struct error *error);
/* Appends one CREATE statement to a script of definitions. */
void catalog_write(FILE *file, const char *definition);
