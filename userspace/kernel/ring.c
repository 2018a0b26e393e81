#include "userspace/kernel/ring.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

bool ring_create(struct ring *ring, size_t size, struct error *error)
{
	size_t page = (size_t)getpagesize();
	int descriptor = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pktql_ring", 0, 0, (__u32)size, NULL);

	if (descriptor < 0)
		return map_refused(-descriptor, "a ring buffer", error);
	*ring = (struct ring){ descriptor, size, (unsigned long *)map_share(descriptor, 0, page, true, error), NULL };
	if (ring->consumer)
		ring->producer = map_share(descriptor, page, page + 2 * size, false, error);
	return ring->producer;
}

void ring_close(struct ring *ring)
{
	size_t page = (size_t)getpagesize();

	if (ring->producer)
		munmap((void *)ring->producer, page + 2 * ring->size);
	if (ring->consumer)
		munmap(ring->consumer, page);
	if (ring->size)
		close(ring->descriptor);
	*ring = (struct ring){ 0 };
}

bool ring_read(struct ring *ring, struct ring_reader *reader, struct error *error)
{
	const uint8_t *bytes = ring->producer + getpagesize();
	unsigned long end = __atomic_load_n((const unsigned long *)ring->producer, __ATOMIC_ACQUIRE);
	const struct record *records[RING_BATCH];

	for (unsigned long at = *ring->consumer; at != end;) {
		size_t count = 0;

		while (at != end && count < RING_BATCH) {
			const uint8_t *header = bytes + (at & (ring->size - 1));
			uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);

			if (length & BPF_RINGBUF_BUSY_BIT) {
				sched_yield(); /* a program on another CPU is in the middle of it */
				continue;
			}
			records[count] = (const struct record *)(header + BPF_RINGBUF_HDR_SZ);
			if (records[count]->table != records[0]->table)
				break;
			count++;
			at += BPF_RINGBUF_HDR_SZ + roundup(length, 8);
		}
		if (!reader->take(reader, records, count, error))
			return false;
		__atomic_store_n(ring->consumer, at, __ATOMIC_RELEASE);
	}
	return true;
}
