/* The temporary files that an executor spills to. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "userspace/system/temp_file.h"

struct spill_files {
	struct spill spill;
	struct temp_file file;
};

/* No file is made until one is needed. */
struct spill_files spill_files_new(void);
void spill_files_close(struct spill_files *files);
