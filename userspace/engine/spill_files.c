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
static uint8_t *map_new_file(size_t size, struct error *error)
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

static size_t class_size(size_t size_class)
{
	return (size_t)SMALLEST_MAPPING << size_class;
}

/* The first that holds the size, or MAPPING_CLASSES. */
static size_t class_of(size_t size)
{
	size_t size_class = 0;

	while (size_class < MAPPING_CLASSES && class_size(size_class) < size)
		size_class++;
	return size_class;
}

static uint8_t *map(struct spill *spill, size_t size, struct error *error)
{
	struct spill_files *files = CONTAINER_OF(spill, struct spill_files, spill);
	size_t size_class = class_of(size);

	if (size_class == MAPPING_CLASSES)
		return map_new_file(size, error);

	struct free_mappings *unused = &files->unused[size_class];

	return unused->count ? unused->items[--unused->count] : map_new_file(class_size(size_class), error);
}

static void unmap(struct spill *spill, uint8_t *bytes, size_t size)
{
	size_t size_class = class_of(size);
	struct free_mappings *unused = CONTAINER_OF(spill, struct spill_files, spill)->unused + size_class;

	if (size_class == MAPPING_CLASSES) {
		munmap(bytes, size);
	} else if (unused->count == LENGTH(unused->items)) {
		munmap(bytes, class_size(size_class));
	} else {
		madvise(bytes, class_size(size_class), MADV_DONTNEED); /* so that it does not count as resident */
		unused->items[unused->count++] = bytes;
	}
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
	for (size_t i = 0; i < MAPPING_CLASSES; i++)
		while (files->unused[i].count)
			munmap(files->unused[i].items[--files->unused[i].count], class_size(i));
	temp_file_close(&files->file);
}
