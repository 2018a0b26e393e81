#include "userspace/engine/spill_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "cql/types/arena.h"

#define CONTENTS "what does not fit in --max-memory"

static struct temp_file *file_of(struct spill *spill)
{
	return &CONTAINER_OF(spill, struct spill_files, spill)->file;
}

static bool append(struct spill *spill, const uint8_t *bytes, size_t size, struct error *error)
{
	spill->size += size;
	return temp_file_append(file_of(spill), bytes, size, error) && temp_file_wait(file_of(spill), error);
}

static bool read_back(struct spill *spill, uint64_t offset, uint8_t *bytes, size_t size, struct error *error)
{
	return temp_file_read(file_of(spill), offset, bytes, size, error);
}

/* A file system that cannot make holes only keeps the space for longer. */
static void discard(struct spill *spill, uint64_t offset, uint64_t size)
{
	fallocate(file_of(spill)->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* The space is taken first, as a full disk would else end the process with SIGBUS. */
static uint8_t *map(size_t size, struct error *error)
{
	struct temp_file file = { .contents = CONTENTS };
	uint8_t *bytes = NULL;

	if (temp_file_append(&file, "", 1, error) && temp_file_wait(&file, error)) {
		int code = posix_fallocate(file.descriptor, 0, (off_t)size);

		bytes = code ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
		if (bytes == MAP_FAILED)
			error_system(error, code ? code : errno,
				     "cannot keep " CONTENTS " in a temporary file (see TMPDIR)");
	}
	temp_file_close(&file);
	return bytes == MAP_FAILED ? NULL : bytes;
}

static void unmap(uint8_t *bytes, size_t size)
{
	munmap(bytes, size);
}

struct spill_files spill_files_new(void)
{
	return (struct spill_files){
		.spill = { .append = append, .read = read_back, .discard = discard, .map = map, .unmap = unmap },
		.file.contents = CONTENTS
	};
}

void spill_files_close(struct spill_files *files)
{
	temp_file_close(&files->file);
}
