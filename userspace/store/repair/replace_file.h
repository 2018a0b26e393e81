/* Puts a new database in the place of the store, so that a kill at any moment leaves one of the two whole.
 *
 * The new one is written as a draft, which is renamed once it is complete. From then on the change is certain: whoever
 * next opens the folder finishes it. A draft that is found instead shows that the store has yet to be written anew. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "userspace/store/database.h"
#include "userspace/store/state_folder.h"

#define REPLACE_DRAFT DATABASE_FILE "-new"
#define REPLACE_DAMAGED DATABASE_FILE "-damaged"
#define REPLACE_DAMAGED_OLDER REPLACE_DAMAGED "-older"

/* Makes an empty draft, in place of any that there is. */
bool replace_begin(const struct folder *folder, struct error *error);
bool replace_has_draft(const struct folder *folder);
/* Renames a database that another program has put in the store's place, and its WAL if `with_log`. */
bool replace_set_aside(const struct folder *folder, bool with_log, struct notices *notices, struct error *error);
/* Neither database may be open. The old one is kept as REPLACE_DAMAGED if it is `damaged`, and else removed. */
bool replace_commit(const struct folder *folder, bool damaged, struct error *error);
/* Does what is left of a change that is certain, if there is one. */
bool replace_finish(const struct folder *folder, struct error *error);
/* For a reader: whether that is needed, or under way. */
bool replace_is_unfinished(const char *state_dir);
