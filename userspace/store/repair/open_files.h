/* The daemon's own descriptors of the database, its WAL and the WAL's index. With them it can tell when another program
 * has removed or replaced one of the three, and can still read the store.
 *
 * For readers it lists their inode numbers in a file, which counts only while it is locked. Without the list, a reader
 * would take a database whose WAL has been removed for the whole store. */
#pragma once

#include "userspace/store/state_folder.h"

enum { OPEN_FILE_DATABASE, OPEN_FILE_LOG, OPEN_FILE_INDEX, OPEN_FILE_COUNT };

struct open_files {
	int files[OPEN_FILE_COUNT], list; /* -1 if not open */
};

#define HELD_NONE ((struct open_files){ .files = { -1, -1, -1 }, .list = -1 })

/* Once SQLite has made all three. They must be released even if this fails. */
bool open_files_take(struct open_files *held, const struct folder *folder, struct error *error);
/* Only with no connection to the store, as closing a file drops SQLite's locks on it. */
void open_files_release(struct open_files *held, const struct folder *folder);
/* Writes the list if it is not there. If it cannot, readers go without. */
void open_files_list(struct open_files *held, const struct folder *folder);

/* The name of the first that is no longer in its place, or NULL. */
const char *open_files_find_displaced(const struct open_files *held, const struct folder *folder);
/* Their size together, in bytes. */
size_t open_files_size(const struct open_files *held);

/* For a reader: whether a running daemon has files other than those in the folder. */
bool open_files_is_displaced(const char *state_dir);
