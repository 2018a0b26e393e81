/* Memory that is counted against a limit. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Temporary files, for a query over files whose state does not fit in memory. */
struct spill {
	uint64_t size; /* where the next append goes */
	bool (*append)(struct spill *spill, const uint8_t *bytes, size_t size, struct error *error);
	bool (*read)(struct spill *spill, uint64_t offset, uint8_t *bytes, size_t size, struct error *error);
	void (*discard)(struct spill *spill, uint64_t offset, uint64_t size);
	/* Memory that is backed by a file of its own, so that the kernel can take it back; or NULL. */
	uint8_t *(*map)(struct spill *spill, size_t size, struct error *error);
	void (*unmap)(struct spill *spill, uint8_t *bytes, size_t size);
};

struct budget {
	size_t limit, used;
	size_t overdraft;    /* allowed beyond a limit that has just been lowered, as shrinking takes memory too */
	struct spill *spill; /* or NULL. With it, a buffer that does not fit is mapped from a file. */
	bool wanted;         /* a hash table has put off growing, for lack of room */
	bool refused;        /* a request went past the limit */
	/* Told of memory that will all be used, and read at random; or NULL. */
	void (*expect_probes)(uint8_t *bytes, size_t size);
};

/* Bytes that grow and shrink within a budget. Zeroed, it is empty. */
struct buffer {
	uint8_t *bytes; /* aligned for any type */
	size_t size, capacity;
	size_t mapped; /* the size of its mapping, which the budget does not count; or 0 */
};

/* Once for each process. Left alone, glibc moves ever larger buffers into its heap, where growing one copies it and
 * freeing it gives nothing back, so that a process can hold far more than its budgets. */
void budget_set_up_allocator(void);

/* Fails with an error that names --max-memory. */
bool budget_take(struct budget *budget, size_t size, struct error *error);

/* Near the limit. The last eighth is room for the work of making room. */
static inline bool budget_is_tight(const struct budget *budget, size_t more)
{
	return budget->used + more > budget->limit - budget->limit / 8;
}

/* How many rows of at most `most` to let in at once. Memory is freed only between batches, so near the limit they are
 * small. */
size_t budget_batch_rows(const struct budget *budget, size_t most);

static inline void budget_return(struct budget *budget, size_t size)
{
	budget->used -= size;
}

/* Sets the capacity exactly; the bytes may move. */
bool buffer_resize(struct buffer *buffer, size_t capacity, struct budget *budget, struct error *error);

/* To more than `needed`: by a quarter, or by less near the limit. */
bool buffer_grow(struct buffer *buffer, size_t needed, struct budget *budget, struct error *error);

/* Adds `size` bytes that are not yet set, and returns them, or NULL. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size, struct budget *budget, struct error *error)
{
	size_t needed = buffer->size + size;

	if (needed >= buffer->capacity && !buffer_grow(buffer, needed, budget, error))
		return NULL;
	buffer->size = needed;
	return buffer->bytes + needed - size;
}

/* Gives back the capacity that is not in use; the bytes may move. */
void buffer_trim(struct buffer *buffer, struct budget *budget);
void buffer_free(struct buffer *buffer, struct budget *budget);
