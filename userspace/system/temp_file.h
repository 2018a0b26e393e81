/* A temporary file that is appended to and read back. It has no name, so it goes when it is closed or the process ends.
 * It lies in TMPDIR, or else in /var/tmp: /tmp is often memory, which is what the file is there to save. */
#pragma once

#include <aio.h>

#include "cql/types/error.h"

/* Set `contents` and leave the rest zero. The file is made by the first append. */
struct temp_file {
	const char *contents; /* for messages, such as "closed windows" */
	uint64_t size;        /* with the append that is under way */

	bool open, writing;
	int descriptor;
	struct aiocb request;
};

/* Begins to write, and returns at once. The bytes must stay as they are until the next call on this file. */
bool temp_file_append(struct temp_file *file, const void *bytes, size_t size, struct error *error);
/* Waits until the last append has been written. */
bool temp_file_wait(struct temp_file *file, struct error *error);
/* Reads exactly `size` bytes. */
bool temp_file_read(struct temp_file *file, uint64_t offset, void *bytes, size_t size, struct error *error);
/* Leaves it empty, and ready for use. */
void temp_file_close(struct temp_file *file);
