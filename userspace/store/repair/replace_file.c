#include "userspace/store/repair/replace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* The names of a complete draft. They say what becomes of the old database. */
#define SALVAGED DATABASE_FILE "-salvaged"
#define REWRITTEN DATABASE_FILE "-rewritten"

#define LOG_OF(name) name "-wal"

static bool fail(const struct folder *folder, struct error *error)
{
	return error_system(error, errno, "cannot replace the store in %s", folder->path);
}

static bool exists(const struct folder *folder, const char *name)
{
	return !faccessat(folder->descriptor, name, F_OK, 0);
}

/* In both of these, a file that is not there is no failure. */
static bool move(const struct folder *folder, const char *from, const char *to)
{
	return !renameat(folder->descriptor, from, folder->descriptor, to) || errno == ENOENT;
}

static bool discard(const struct folder *folder, const char *name)
{
	return !unlinkat(folder->descriptor, name, 0) || errno == ENOENT;
}

static bool create_shared(const struct folder *folder, const char *name)
{
	int file = folder_create(folder, name);

	return file >= 0 && !close(file) && folder_share(folder, name, 0640);
}

static bool sync_file(const struct folder *folder, const char *name)
{
	int file = openat(folder->descriptor, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	bool good = file >= 0 && !fsync(file);

	if (file >= 0)
		close(file);
	return good;
}

bool replace_begin(const struct folder *folder, struct error *error)
{
	return create_shared(folder, REPLACE_DRAFT) || fail(folder, error);
}

bool replace_has_draft(const struct folder *folder)
{
	return exists(folder, REPLACE_DRAFT);
}

bool replace_set_aside(const struct folder *folder, bool with_log, struct notices *notices, struct error *error)
{
	char name[64], log[sizeof name + sizeof LOG_OF("")];

	if (!exists(folder, DATABASE_FILE) || folder_is_emptied(folder))
		return true;
	for (int64_t second = time(NULL);; second++) {
		snprintf(name, sizeof name, DATABASE_FILE "-other-%" PRId64, second);
		if (!exists(folder, name))
			break;
	}
	snprintf(log, sizeof log, LOG_OF("%s"), name);
	if (!move(folder, DATABASE_FILE, name) || (with_log && !move(folder, DATABASE_LOG_FILE, log)))
		return fail(folder, error);
	notices_say(notices, "the file that was put in the store's place is now %s/%s; to use it, stop pktqld first",
		    folder->path, name);
	return true;
}

/* Two damaged databases are kept, so the one before those goes. */
static bool make_way_for_damaged(const struct folder *folder)
{
	if (exists(folder, REPLACE_DAMAGED) &&
	    !(discard(folder, LOG_OF(REPLACE_DAMAGED_OLDER)) && move(folder, REPLACE_DAMAGED, REPLACE_DAMAGED_OLDER)))
		return false;
	return move(folder, LOG_OF(REPLACE_DAMAGED), LOG_OF(REPLACE_DAMAGED_OLDER)) &&
	       discard(folder, REPLACE_DAMAGED "-shm");
}

bool replace_commit(const struct folder *folder, bool damaged, struct error *error)
{
	if (!sync_file(folder, REPLACE_DRAFT) || (damaged && !make_way_for_damaged(folder)) ||
	    !move(folder, REPLACE_DRAFT, damaged ? SALVAGED : REWRITTEN))
		return fail(folder, error);
	return replace_finish(folder, error);
}

/* The database goes before its WAL, so that no reader opens it without its latest commits. A WAL that has been kept
 * already is not replaced by the empty one that is made here. */
static bool remove_old(const struct folder *folder, bool keeps)
{
	return (keeps ? move(folder, DATABASE_FILE, REPLACE_DAMAGED) : discard(folder, DATABASE_FILE)) &&
	       (keeps && !exists(folder, LOG_OF(REPLACE_DAMAGED))
			? move(folder, DATABASE_LOG_FILE, LOG_OF(REPLACE_DAMAGED))
			: discard(folder, DATABASE_LOG_FILE)) &&
	       discard(folder, DATABASE_INDEX_FILE);
}

/* A reader that cannot write in the folder needs a WAL and an index from the first moment. The syncs keep the steps in
 * order through a power cut. */
bool replace_finish(const struct folder *folder, struct error *error)
{
	bool keeps = exists(folder, SALVAGED);

	if (!keeps && !exists(folder, REWRITTEN))
		return true;
	return (!fsync(folder->descriptor) && remove_old(folder, keeps) && create_shared(folder, DATABASE_LOG_FILE) &&
		create_shared(folder, DATABASE_INDEX_FILE) && !fsync(folder->descriptor) &&
		move(folder, keeps ? SALVAGED : REWRITTEN, DATABASE_FILE) && !fsync(folder->descriptor)) ||
	       fail(folder, error);
}

bool replace_is_unfinished(const char *state_dir)
{
	struct folder folder = { .descriptor = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC) };

	if (folder.descriptor < 0)
		return false;

	bool unfinished = exists(&folder, SALVAGED) || exists(&folder, REWRITTEN);

	close(folder.descriptor);
	return unfinished;
}
