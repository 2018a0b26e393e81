/* The ring buffer, through which records come up when no slot takes them.
 *
 * It is read here rather than by libbpf, because a pane may be closed only when every record written before a given
 * moment has been read, and a record released only when it has been stored. libbpf tells no position, and releases
 * each record at once. */
#pragma once

#include "bpf/table.h"
#include "userspace/kernel/maps/mapped_array.h"

/* Zeroed, it is closed. */
struct ring {
	int descriptor;
	size_t size;
	unsigned long *consumer;
	const uint8_t *producer; /* a page for its position */
	const uint8_t *records;  /* after that, twice over so that none wraps */
};

/* `size` is a power of two, and at least a page. */
bool ring_create(struct ring *ring, size_t size, struct error *error);
/* Takes over the descriptor of one that exists. */
bool ring_adopt(struct ring *ring, int descriptor, struct error *error);
void ring_close(struct ring *ring);

/* Positions: of the oldest record that has not been released, and past the last that has been begun. */
unsigned long ring_start(const struct ring *ring);
unsigned long ring_end(const struct ring *ring);
/* The record at a position before the end, which moves past it. */
const struct record *ring_next(const struct ring *ring, unsigned long *position);
/* Gives all before the position back to the writers. */
void ring_release(struct ring *ring, unsigned long position);
