/* The daemon's own descriptors of the database, its WAL and the WAL's index. With them it can tell when another program
 * has removed or replaced one of the three, and can still read the store.
 *
 * For readers it lists their inode numbers in a file, which counts only while it is locked. Without the list, a reader
 * would take a database whose WAL has been removed for the whole store. */
#pragma once

#include "userspace/store/state_folder.h"

enum { HELD_DATABASE, HELD_LOG, HELD_INDEX, HELD_COUNT };

struct held {
	int files[HELD_COUNT], list; /* -1 if not open */
};

#define HELD_NONE ((struct held){ .files = { -1, -1, -1 }, .list = -1 })

/* Once SQLite has made all three. They must be released even if this fails. */
bool held_take(struct held *held, const struct folder *folder, struct error *error);
/* Only with no connection to the store, as closing a file drops SQLite's locks on it. */
void held_release(struct held *held, const struct folder *folder);
/* Writes the list if it is not there. If it cannot, readers go without. */
void held_list(struct held *held, const struct folder *folder);

/* The name of the first that is no longer in its place, or NULL. */
const char *held_find_displaced(const struct held *held, const struct folder *folder);
/* Their size together, in bytes. */
size_t held_size(const struct held *held);

/* For a reader: whether a running daemon has files other than those in the folder. */
bool held_is_displaced(const char *state_dir);
