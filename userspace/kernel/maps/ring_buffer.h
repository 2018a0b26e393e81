/* The BPF ring buffer, which carries the records of packets that found no slot.
 *
 * libbpf's reader is not used, because it exposes no position and releases each record at once. Here a pane may close
 * only when every record written before a given moment has been read, and a record may be released only when it has
 * been stored. */
#pragma once

#include "bpf/table.h"
#include "userspace/kernel/maps/mapped_array.h"

/* Zeroed, it is closed. */
struct ring {
	int descriptor;
	size_t size;
	unsigned long *consumer;
	const uint8_t *producer; /* the page that holds the producer's position */
	const uint8_t *records;  /* the data, which the kernel maps twice in a row so that no record wraps */
};

/* `size` is a power of two, and at least a page. */
bool ring_create(struct ring *ring, size_t size, struct error *error);
/* Takes over the descriptor of one that exists. */
bool ring_adopt(struct ring *ring, int descriptor, struct error *error);
void ring_close(struct ring *ring);

/* The position of the oldest unreleased record, and the position after the last record that a program has begun. */
unsigned long ring_start(const struct ring *ring);
unsigned long ring_end(const struct ring *ring);
/* Returns the record at `position`, which must be before ring_end, and moves `position` past it. */
const struct record *ring_next(const struct ring *ring, unsigned long *position);
/* Frees everything before `position` for reuse. */
void ring_release(struct ring *ring, unsigned long position);
