/* The records that have been sent since the position was saved. They are noted after every message, in a file beside
 * the position's. It is overwritten in place and never synced: that outlasts a kill, and costs one system call. After a
 * power cut it may be behind or damaged, which only sends some records again. */
#pragma once

#include "userspace/export/ipfix/ipfix_cache.h"
#include "userspace/export/position_file.h"

/* A run of records, from the first after the position. */
struct ipfix_count {
	uint64_t records, hash;
};

/* All that it takes to make the same records again, in the same order. */
struct ipfix_progress {
	struct ipfix_limits limits;
	uint64_t batch; /* they come from windows that were stored by this batch */
	int64_t until;  /* and that end by this time */
	struct ipfix_count sent;
};

/* Nothing has been sent since the position. */
struct ipfix_progress ipfix_progress_at(const struct position *position, struct ipfix_limits limits);

/* The file's descriptor, for close(); or -1. The position must be open, as its lock covers both files. */
int ipfix_progress_open(const struct position *position, struct error *error);
/* If the file is empty, damaged or of another version, nothing counts as sent, and `limits` stand in for its own. */
struct ipfix_progress ipfix_progress_read(int file, const struct position *position, struct ipfix_limits limits);
bool ipfix_progress_write(int file, const struct position *position, const struct ipfix_progress *progress,
			  struct error *error);
