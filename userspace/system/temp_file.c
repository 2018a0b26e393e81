#include "userspace/system/temp_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *folder(void)
{
	const char *chosen = secure_getenv("TMPDIR");

	return chosen && *chosen ? chosen : "/var/tmp";
}

static bool fail(const struct temp_file *file, int code, struct error *error)
{
	return error_system(error, code, "cannot keep %s in a temporary file in %s (TMPDIR moves it)", file->contents,
			    folder());
}

static bool create(struct temp_file *file, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/pktql-XXXXXX", folder());
	file->descriptor = mkostemp(path, O_CLOEXEC);
	if (file->descriptor < 0)
		return fail(file, errno, error);
	unlink(path);
	file->open = true;
	return true;
}

/* Of the last `size` bytes of the file. */
static bool begin_writing(struct temp_file *file, const volatile void *bytes, size_t size, struct error *error)
{
	file->request = (struct aiocb){ .aio_fildes = file->descriptor,
					.aio_buf = (volatile void *)bytes,
					.aio_nbytes = size,
					.aio_offset = (off_t)(file->size - size),
					.aio_sigevent.sigev_notify = SIGEV_NONE };
	file->writing = !aio_write(&file->request);
	return file->writing || fail(file, errno, error);
}

bool temp_file_wait(struct temp_file *file, struct error *error)
{
	struct aiocb *request = &file->request;

	while (file->writing) {
		int code;

		while ((code = aio_error(request)) == EINPROGRESS)
			aio_suspend((const struct aiocb *[]){ request }, 1, NULL);

		size_t written = (size_t)aio_return(request);

		file->writing = false;
		if (code)
			return fail(file, code, error);
		if (written < request->aio_nbytes &&
		    !begin_writing(file, (const volatile char *)request->aio_buf + written,
				   request->aio_nbytes - written, error))
			return false;
	}
	return true;
}

bool temp_file_append(struct temp_file *file, const void *bytes, size_t size, struct error *error)
{
	if (!temp_file_wait(file, error) || (!file->open && !create(file, error)))
		return false;
	file->size += size;
	return begin_writing(file, bytes, size, error);
}

bool temp_file_read(struct temp_file *file, uint64_t offset, void *bytes, size_t size, struct error *error)
{
	assert(file->open && offset + size <= file->size);
	if (!temp_file_wait(file, error))
		return false;

	ssize_t got = pread(file->descriptor, bytes, size, (off_t)offset);

	return got == (ssize_t)size || fail(file, got < 0 ? errno : EIO, error);
}

void temp_file_close(struct temp_file *file)
{
	struct error ignored;

	temp_file_wait(file, &ignored);
	if (file->open)
		close(file->descriptor);
	*file = (struct temp_file){ .contents = file->contents };
}
