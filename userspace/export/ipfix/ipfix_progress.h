/* Counts the records sent since the position was saved. The count is written after every message, to a file beside the
 * position file. That is overwritten in place and never synced, which survives a kill and costs one system call. After
 * a power cut it may be old or damaged, and some records are then sent again. */
#pragma once

#include "userspace/export/ipfix/ipfix_cache.h"
#include "userspace/export/position_file.h"

/* The number of records since the position, and a hash of them. */
struct ipfix_count {
	uint64_t records, hash;
};

/* Everything needed to generate the same records again, in the same order. */
struct ipfix_progress {
	struct ipfix_limits limits;
	uint64_t batch; /* they come from windows that were stored in this batch or earlier */
	int64_t until;  /* and that end by this time */
	struct ipfix_count sent;
};

/* The progress when nothing has been sent since the position. */
struct ipfix_progress ipfix_progress_at(const struct position *position, struct ipfix_limits limits);

/* Returns a descriptor for the caller to close, or -1. The position must be open, as its lock covers both files. */
int ipfix_progress_open(const struct position *position, struct error *error);
/* If the file is empty, damaged or of another version, nothing counts as sent, and `limits` are used. */
struct ipfix_progress ipfix_progress_read(int file, const struct position *position, struct ipfix_limits limits);
bool ipfix_progress_write(int file, const struct position *position, const struct ipfix_progress *progress,
			  struct error *error);
