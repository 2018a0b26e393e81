#include "userspace/store/read_ahead.h"

#include <pthread.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { WINDOW = 64 << 10 }; /* SQLite's largest page, so the most that its files are sure to read at once */

/* It follows the usual VFS's own state for a file. */
struct read_ahead {
	sqlite3_io_methods methods; /* the file's usual ones, but for xRead */
	const sqlite3_io_methods *usual;
	bool on;
	sqlite3_int64 last_end;   /* of the last read that was asked for */
	sqlite3_int64 start, end; /* of the part of the file that is in `bytes` */
	uint8_t bytes[WINDOW];
};

static sqlite3_vfs vfs, *usual_vfs;

static struct read_ahead *state_of(sqlite3_file *file)
{
	return (struct read_ahead *)((uint8_t *)file + vfs.szOsFile) - 1;
}

/* If the larger read fails, as at the end of the file, only what was asked for is read. */
static int read_file(sqlite3_file *file, void *to, int size, sqlite3_int64 offset)
{
	struct read_ahead *ahead = state_of(file);
	bool follows = offset == ahead->last_end, held = offset >= ahead->start && offset + size <= ahead->end;

	ahead->last_end = offset + size;
	if (ahead->on && !held && follows) {
		held = ahead->on = ahead->usual->xRead(file, ahead->bytes, WINDOW, offset) == SQLITE_OK;
		ahead->start = offset;
		ahead->end = held ? offset + WINDOW : offset;
	}
	if (!held)
		return ahead->usual->xRead(file, to, size, offset);
	memcpy(to, ahead->bytes + (offset - ahead->start), (size_t)size);
	return SQLITE_OK;
}

static int open_file(sqlite3_vfs *self, const char *name, sqlite3_file *file, int flags, int *actual_flags)
{
	struct read_ahead *ahead = state_of(file);
	int result = usual_vfs->xOpen(usual_vfs, name, file, flags, actual_flags);

	(void)self;
	if (result != SQLITE_OK || !(flags & SQLITE_OPEN_MAIN_DB))
		return result;
	memset(ahead, 0, offsetof(struct read_ahead, bytes));
	ahead->usual = file->pMethods;
	ahead->methods = *ahead->usual;
	ahead->methods.xRead = read_file;
	file->pMethods = &ahead->methods;
	return result;
}

static void register_vfs(void)
{
	usual_vfs = sqlite3_vfs_find(NULL);
	if (!usual_vfs)
		return;
	vfs = *usual_vfs;
	vfs.zName = "read-ahead";
	vfs.szOsFile = (int)(roundup((size_t)vfs.szOsFile, alignof(struct read_ahead)) + sizeof(struct read_ahead));
	vfs.xOpen = open_file;
	sqlite3_vfs_register(&vfs, false);
}

const char *read_ahead_vfs(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_vfs);
	return vfs.zName;
}

void read_ahead_set(sqlite3 *connection, bool on)
{
	sqlite3_file *file;

	if (sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file) != SQLITE_OK ||
	    !file->pMethods || file->pMethods->xRead != read_file)
		return;
	state_of(file)->on = on;
	state_of(file)->start = state_of(file)->end = 0;
}
