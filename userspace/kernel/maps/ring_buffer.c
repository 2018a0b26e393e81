#include "userspace/kernel/maps/ring_buffer.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

bool ring_adopt(struct ring *ring, int descriptor, struct error *error)
{
	size_t page = (size_t)getpagesize();

	*ring = (struct ring){ .descriptor = descriptor, .size = map_size(descriptor, error) };
	if (!ring->size) {
		close(descriptor);
		return false;
	}
	ring->consumer = (unsigned long *)map_share(descriptor, 0, page, true, error);
	if (ring->consumer)
		ring->producer = map_share(descriptor, page, page + 2 * ring->size, false, error);
	ring->records = ring->producer ? ring->producer + page : NULL;
	return ring->producer;
}

bool ring_create(struct ring *ring, size_t size, struct error *error)
{
	int descriptor = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pktql_ring", 0, 0, (__u32)size, NULL);

	return descriptor < 0 ? map_refused(-descriptor, "a ring buffer", error) : ring_adopt(ring, descriptor, error);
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

unsigned long ring_start(const struct ring *ring)
{
	return *ring->consumer;
}

unsigned long ring_end(const struct ring *ring)
{
	return __atomic_load_n((const unsigned long *)ring->producer, __ATOMIC_ACQUIRE);
}

const struct record *ring_next(const struct ring *ring, unsigned long *position)
{
	const uint8_t *header = ring->records + (*position & (ring->size - 1));
	uint32_t length;

	while ((length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE)) & BPF_RINGBUF_BUSY_BIT)
		sched_yield(); /* a program on another CPU is still writing it */
	*position += BPF_RINGBUF_HDR_SZ + roundup(length, 8);
	return (const struct record *)(header + BPF_RINGBUF_HDR_SZ);
}

void ring_release(struct ring *ring, unsigned long position)
{
	__atomic_store_n(ring->consumer, position, __ATOMIC_RELEASE);
}
