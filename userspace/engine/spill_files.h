/* The temporary files that an executor spills to. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "userspace/system/temp_file.h"

/* Small mappings come in sizes that double, and are used again, as deleting a file can wait for the disk. */
enum { SMALLEST_MAPPING = 4096, MAPPING_CLASSES = 11 };

struct free_mappings {
	uint8_t *items[8];
	size_t count;
};

struct spill_files {
	struct spill spill;
	struct temp_file file;
	struct free_mappings unused[MAPPING_CLASSES];
};

/* No file is made until one is needed. */
struct spill_files spill_files_new(void);
void spill_files_close(struct spill_files *files);
