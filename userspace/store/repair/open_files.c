#include "userspace/store/repair/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST_FILE DATABASE_FILE "-inodes"

static const char *const names[OPEN_FILE_COUNT] = { [OPEN_FILE_DATABASE] = DATABASE_FILE,
						    [OPEN_FILE_LOG] = DATABASE_LOG_FILE,
						    [OPEN_FILE_INDEX] = DATABASE_INDEX_FILE };

static void close_file(int *file)
{
	if (*file >= 0)
		close(*file);
	*file = -1;
}

bool open_files_take(struct open_files *held, const struct folder *folder, struct error *error)
{
	for (size_t i = 0; i < OPEN_FILE_COUNT; i++) {
		held->files[i] = openat(folder->descriptor, names[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
		if (held->files[i] < 0)
			return error_system(error, errno, "cannot open %s/%s", folder->path, names[i]);
	}
	open_files_list(held, folder);
	return true;
}

void open_files_release(struct open_files *held, const struct folder *folder)
{
	if (held->list >= 0)
		unlinkat(folder->descriptor, LIST_FILE, 0);
	close_file(&held->list);
	for (size_t i = 0; i < OPEN_FILE_COUNT; i++)
		close_file(&held->files[i]);
}

/* It is always a new file, and is shared last, so that no reader can have locked it first. */
void open_files_list(struct open_files *held, const struct folder *folder)
{
	uint64_t inodes[OPEN_FILE_COUNT];
	struct stat status;

	if (held->files[OPEN_FILE_DATABASE] < 0 || (held->list >= 0 && !folder_has_lost(folder, LIST_FILE, held->list)))
		return;
	for (size_t i = 0; i < OPEN_FILE_COUNT; i++) {
		if (fstat(held->files[i], &status))
			return;
		inodes[i] = status.st_ino;
	}
	close_file(&held->list);
	unlinkat(folder->descriptor, LIST_FILE, 0);
	held->list = folder_create(folder, LIST_FILE);
	if (held->list < 0 || (write(held->list, inodes, sizeof inodes) == sizeof inodes &&
			       !fcntl(held->list, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) &&
			       folder_share(folder, LIST_FILE, 0640)))
		return;
	close_file(&held->list);
	unlinkat(folder->descriptor, LIST_FILE, 0);
}

const char *open_files_find_displaced(const struct open_files *held, const struct folder *folder)
{
	for (size_t i = 0; i < OPEN_FILE_COUNT; i++)
		if (held->files[i] >= 0 && folder_has_lost(folder, names[i], held->files[i]))
			return names[i];
	return NULL;
}

size_t open_files_size(const struct open_files *held)
{
	struct stat status;
	size_t size = 0;

	for (size_t i = 0; i < OPEN_FILE_COUNT; i++)
		if (!fstat(held->files[i], &status))
			size += (size_t)status.st_size;
	return size;
}

static bool read_list(int folder, uint64_t inodes[OPEN_FILE_COUNT])
{
	struct flock lock = { .l_type = F_RDLCK };
	int list = openat(folder, LIST_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	bool counts = list >= 0 && !fcntl(list, F_OFD_GETLK, &lock) && lock.l_type == F_WRLCK &&
		      read(list, inodes, OPEN_FILE_COUNT * sizeof *inodes) == OPEN_FILE_COUNT * sizeof *inodes;

	close_file(&list);
	return counts;
}

bool open_files_is_displaced(const char *state_dir)
{
	int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	uint64_t inodes[OPEN_FILE_COUNT];
	bool listed = folder >= 0 && read_list(folder, inodes), displaced = false;
	struct stat status;

	for (size_t i = 0; listed && i < OPEN_FILE_COUNT; i++)
		displaced |= fstatat(folder, names[i], &status, 0) ? errno == ENOENT : status.st_ino != inodes[i];
	close_file(&folder);
	return displaced;
}
