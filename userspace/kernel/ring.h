/* The ring buffer, through which records come up when no slot takes them.
 *
 * It is read here rather than by libbpf, because a pane may be closed only when every record written before a given
 * moment has been read, and libbpf tells no position. */
#pragma once

#include "bpf/table.h"
#include "userspace/kernel/array.h"

/* Zeroed, it is closed. */
struct ring {
	int descriptor;
	size_t size;
	unsigned long *consumer;
	const uint8_t *producer; /* a page for its position, then the records, twice over so that none wraps */
};

enum { RING_BATCH = 64 };

struct ring_reader {
	/* Records of one table, at most RING_BATCH. */
	bool (*take)(struct ring_reader *reader, const struct record *const *records, size_t count,
		     struct error *error);
};

/* `size` is a power of two, and at least a page. */
bool ring_create(struct ring *ring, size_t size, struct error *error);
void ring_close(struct ring *ring);
/* Reads all that was begun before the call, and no more. */
bool ring_read(struct ring *ring, struct ring_reader *reader, struct error *error);
