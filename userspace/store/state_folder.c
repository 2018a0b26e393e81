#include "userspace/store/state_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cql/types/arena.h"

/* The lock has its own private file. Any reader could lock the folder or the database, and so keep the daemon out. */
#define LOCK_FILE DATABASE_FILE "-lock"

static const char *const files[] = { DATABASE_FILE, DATABASE_LOG_FILE, DATABASE_INDEX_FILE };

static bool fail(const char *action, const char *path, struct error *error)
{
	int code = errno;

	error_system(error, code, "cannot %s the state folder %s", action, path);
	if (code == EACCES || code == EPERM)
		error->kind = ERROR_UNAVAILABLE;
	return false;
}

static bool make_folders(const char *path, struct error *error)
{
	char *parent = strdup(path);

	if (!parent)
		return error_no_memory(error);
	for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
		*slash = '\0';
		mkdir(parent, 0755); /* a failure shows up in the last mkdir */
	}
	free(parent);
	return !mkdir(path, 0700) || errno == EEXIST || fail("make", path, error);
}

/* If the folder holds other files too, as /tmp would, its permissions are left alone. */
static bool holds_only_the_store(const char *path)
{
	DIR *listing = opendir(path);
	bool only = listing;

	for (const struct dirent *entry; only && (entry = readdir(listing));)
		only = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		       !strncmp(entry->d_name, DATABASE_FILE, strlen(DATABASE_FILE));
	if (listing)
		closedir(listing);
	return only;
}

/* Changes only what differs, because a sandbox may forbid chown. chown also fails if the owner is not in the group. It
 * works by name, because closing a descriptor of the file would drop SQLite's POSIX locks on it. */
static bool restrict_to(const struct folder *folder, const char *name, const struct group *group, mode_t mode)
{
	struct stat status;

	if (fstatat(folder->descriptor, name, &status, AT_SYMLINK_NOFOLLOW))
		return false;
	if (S_ISLNK(status.st_mode)) {
		errno = ELOOP;
		return false;
	}
	if (!group || (status.st_gid != group->gr_gid &&
		       fchownat(folder->descriptor, name, (uid_t)-1, group->gr_gid, AT_SYMLINK_NOFOLLOW)))
		mode &= S_IRWXU;
	return (status.st_mode & ACCESSPERMS) == mode || !fchmodat(folder->descriptor, name, mode, 0);
}

/* If the database has been removed, the user wants a new store. The old store's other files are removed, so that they
 * are not taken as signs of damage. */
static void remove_leftovers(const struct folder *folder)
{
	static const char *const leftovers[] = { DATABASE_LOG_FILE, DATABASE_INDEX_FILE, FOLDER_MARKS_FILE,
						 FOLDER_QUERIES_FILE };

	if (faccessat(folder->descriptor, DATABASE_FILE, F_OK, 0) && errno == ENOENT)
		for (size_t i = 0; i < LENGTH(leftovers); i++)
			unlinkat(folder->descriptor, leftovers[i], 0);
}

static bool share_folder(const struct folder *folder)
{
	return !holds_only_the_store(folder->path) || folder_share(folder, ".", 0750);
}

bool folder_make_database(const struct folder *folder, struct error *error)
{
	const char *path = folder->path;

	remove_leftovers(folder);

	int file = openat(folder->descriptor, DATABASE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (file < 0)
		return fail("open " DATABASE_FILE " in", path, error);
	close(file);
	return (share_folder(folder) && folder_share(folder, DATABASE_FILE, 0640)) ||
	       fail("set permissions in", path, error);
}

bool folder_is_emptied(const struct folder *folder)
{
	struct stat status;

	return !fstatat(folder->descriptor, DATABASE_FILE, &status, 0) && status.st_size < DATABASE_PAGE_SIZE;
}

/* Empties a file and, if we are root, gives it to the daemon's user, who owns the lock file. A file with other hard
 * links is refused, because it may not be the store's. */
static bool take_over(const struct folder *folder, int file)
{
	struct stat status, lock;

	if (fstat(file, &status) || fstat(folder->lock, &lock))
		return false;
	errno = EMLINK;
	return status.st_nlink == 1 && !ftruncate(file, 0) &&
	       (geteuid() || !lock.st_uid || !fchown(file, lock.st_uid, lock.st_gid));
}

int folder_create(const struct folder *folder, const char *name)
{
	int file = openat(folder->descriptor, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (file < 0 || take_over(folder, file))
		return file;
	close(file);
	return -1;
}

bool folder_share(const struct folder *folder, const char *name, mode_t mode)
{
	return restrict_to(folder, name, getgrnam(FOLDER_GROUP), mode);
}

bool folder_share_log(const struct folder *folder, struct error *error)
{
	for (size_t i = 1; i < LENGTH(files); i++)
		if (!folder_share(folder, files[i], 0640))
			return fail("set permissions in", folder->path, error);
	return true;
}

bool folder_open(struct folder *folder, const char *path, struct error *error)
{
	*folder = (struct folder){ .descriptor = -1, .lock = -1, .path = strdup(path) };
	if (!folder->path)
		return error_no_memory(error);
	if (!make_folders(path, error))
		return false;
	folder->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder->descriptor < 0)
		return fail("open", path, error);
	folder->lock = openat(folder->descriptor, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (folder->lock < 0)
		return fail("write in", path, error);
	if (!flock(folder->lock, LOCK_EX | LOCK_NB))
		return true;
	if (errno == EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME, "another pktqld is already using the state folder %s", path);
	return fail("lock", path, error);
}

bool folder_has_lost(const struct folder *folder, const char *name, int file)
{
	struct stat named, opened;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", folder->path, name);
	if (stat(path, &named))
		return errno == ENOENT || errno == ENOTDIR;
	return !fstat(file, &opened) && (named.st_ino != opened.st_ino || named.st_dev != opened.st_dev);
}

bool folder_renew(struct folder *folder, struct error *error)
{
	struct folder renewed;

	if (!folder_has_lost(folder, LOCK_FILE, folder->lock))
		return true;

	bool good = folder_open(&renewed, folder->path, error) &&
		    (share_folder(&renewed) || fail("set permissions in", folder->path, error));

	folder_close(good ? folder : &renewed);
	if (good)
		*folder = renewed;
	return good;
}

void folder_close(struct folder *folder)
{
	if (folder->lock >= 0)
		close(folder->lock);
	if (folder->descriptor >= 0)
		close(folder->descriptor);
	free(folder->path);
}

size_t folder_size(const struct folder *folder)
{
	struct stat status;
	size_t size = 0;

	for (size_t i = 0; i < LENGTH(files); i++)
		if (!fstatat(folder->descriptor, files[i], &status, 0))
			size += (size_t)status.st_size;
	return size;
}
