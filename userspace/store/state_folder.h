/* The state folder, which holds the store: its permissions, its lock, and the size of its files. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "userspace/store/database.h"

#define FOLDER_GROUP "pktql"
#define FOLDER_MARKS_FILE DATABASE_FILE "-marks"
#define FOLDER_QUERIES_FILE DATABASE_FILE "-queries"

struct folder {
	int descriptor, lock; /* -1 if not open */
	char *path;
};

/* Creates the folder if need be, and takes its lock. Call folder_close even if this fails. */
bool folder_open(struct folder *folder, const char *path, struct error *error);
/* Makes an empty database if there is none, and lets only the owner and FOLDER_GROUP read it and the folder. */
bool folder_make_database(const struct folder *folder, struct error *error);
/* If the lock file or the folder itself has been removed or replaced, opens the folder again. A failure changes
 * nothing.
 */
bool folder_renew(struct folder *folder, struct error *error);
/* Whether the name in the folder's path no longer refers to the open `file`, because it was removed or replaced. */
bool folder_has_lost(const struct folder *folder, const char *name, int file);
/* Whether the database is shorter than a page. */
bool folder_is_emptied(const struct folder *folder);
/* Makes or empties a file that only the daemon's user can read, and returns its descriptor, or -1. */
int folder_create(const struct folder *folder, const char *name);
/* Once SQLite has made the log and its index, gives them the database's group and mode. */
bool folder_share_log(const struct folder *folder, struct error *error);
/* Gives a file in the folder that mode and the group FOLDER_GROUP. If it cannot have that group, only its owner gets
 * access. */
bool folder_share(const struct folder *folder, const char *name, mode_t mode);
void folder_close(struct folder *folder);
/* The total bytes of the database, its write-ahead log and the log's index. */
size_t folder_size(const struct folder *folder);
