/* Opens the store for a reader, and says what is wrong when it or a name in it is not there. */
#pragma once

#include "userspace/store/database.h"

/* With no store it is ERROR_USAGE, and with one that may not be read ERROR_UNAVAILABLE. `name` is what is sought, or
 * NULL. The database must be closed even if this fails. */
bool names_open(struct database *database, const char *state_dir, const char *name, struct error *error);
/* Returns false. */
bool names_refuse(struct database *database, const char *name, struct error *error);
