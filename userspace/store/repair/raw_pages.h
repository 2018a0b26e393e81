/* The pages of a database that SQLite may refuse to open, read straight from the file and its WAL. The formats are
 * those of https://www.sqlite.org/fileformat2.html. */
#pragma once

#include <endian.h>
#include <string.h>

#include "userspace/store/repair/open_files.h"

struct raw_file {
	int database, log; /* descriptors, or -1 */
	uint32_t page_count;
	uint32_t *frames; /* by page number: which frame of the WAL holds it, counting from 1; or 0 */
	size_t frame_room;
	bool log_damaged; /* it has commits after a bad frame. As in SQLite, those are left out. */
};

static inline uint32_t raw_u32(const uint8_t *bytes)
{
	uint32_t number;

	memcpy(&number, bytes, sizeof number);
	return be32toh(number);
}

/* The store in that folder. This process must have no connection to it, as closing the file would drop SQLite's locks.
 * It must be closed even if this fails. */
bool raw_file_open(struct raw_file *file, int folder, struct error *error);
/* The same, from files that may have left the folder. */
bool raw_file_open_held(struct raw_file *file, const struct open_files *held, struct error *error);
void raw_file_close(struct raw_file *file);
/* What lies past the end of the file, or cannot be read for EIO, is zeros. */
bool raw_file_read(const struct raw_file *file, uint32_t number, uint8_t page[DATABASE_PAGE_SIZE], struct error *error);
