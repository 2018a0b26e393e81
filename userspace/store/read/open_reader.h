/* Opens the store for reading, with clear errors for a missing store or an unknown name. */
#pragma once

#include "userspace/store/database.h"

/* A missing store is ERROR_USAGE, and one that may not be read is ERROR_UNAVAILABLE. `name` is only for messages, and
 * may be NULL. Close the database even if this fails. */
bool open_reader(struct database *database, const char *state_dir, const char *name, struct error *error);
/* Sets the error for an unknown name, suggesting a similar one. Returns false. */
bool refuse_unknown_name(struct database *database, const char *name, struct error *error);
