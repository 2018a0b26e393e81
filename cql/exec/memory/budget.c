#include "cql/exec/memory/budget.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/byte_size.h"

void budget_set_up_allocator(void)
{
	mallopt(M_MMAP_THRESHOLD, 256 << 10);
}

bool budget_take(struct budget *budget, size_t size, struct error *error)
{
	size_t allowed = budget->limit + budget->overdraft;
	bool fits = budget->used <= allowed && size <= allowed - budget->used;

	budget->refused |= !fits;
	if (!fits)
		return error_set(error, ERROR_RUNTIME,
				 "the answer does not fit in memory; raise --max-memory (max_memory for the daemon), "
				 "or hold fewer groups or rows, as with a shorter window");
	budget->used += size;
	return true;
}

size_t budget_batch_rows(const struct budget *budget, size_t most)
{
	enum { ROW_COST = 1024, FEWEST = 8 };

	return budget->spill ? most : MIN(size_less(budget->limit, budget->used) / ROW_COST + FEWEST, most);
}

/* A mapping cannot grow, so it has room to spare. */
static bool map_buffer(struct buffer *buffer, size_t capacity, struct budget *budget, struct error *error)
{
	if (capacity > buffer->mapped) {
		struct buffer mapped = { .size = buffer->size, .mapped = capacity + capacity / 2 };

		if (!(mapped.bytes = budget->spill->map(budget->spill, mapped.mapped, error)))
			return false;
		if (buffer->size)
			memcpy(mapped.bytes, buffer->bytes, MIN(buffer->size, capacity));
		buffer_free(buffer, budget);
		*buffer = mapped;
	}
	buffer->capacity = capacity;
	return true;
}

bool buffer_resize(struct buffer *buffer, size_t capacity, struct budget *budget, struct error *error)
{
	if (buffer->mapped ||
	    (budget->spill && size_less(capacity, buffer->capacity) > size_less(budget->limit, budget->used)))
		return map_buffer(buffer, capacity, budget, error);
	if (capacity > buffer->capacity && !budget_take(budget, capacity - buffer->capacity, error))
		return false;

	uint8_t *bytes = realloc(buffer->bytes, capacity);

	if (!bytes) {
		if (capacity > buffer->capacity)
			budget_return(budget, capacity - buffer->capacity);
		return error_no_memory(error);
	}
	if (capacity < buffer->capacity)
		budget_return(budget, buffer->capacity - capacity);
	buffer->bytes = bytes;
	buffer->capacity = capacity;
	return true;
}

bool buffer_grow(struct buffer *buffer, size_t needed, struct budget *budget, struct error *error)
{
	size_t room = size_less(budget->limit, budget->used);

	return buffer_resize(
		buffer,
		needed +
			(buffer->mapped || (budget->spill && room < budget->limit / 16) ? needed : MIN(needed, room)) /
				4 +
			64,
		budget, error);
}

void buffer_trim(struct buffer *buffer, struct budget *budget)
{
	struct error ignored; /* a buffer that cannot shrink stays as it is */

	if (buffer->size)
		buffer_resize(buffer, buffer->size, budget, &ignored);
	else
		buffer_free(buffer, budget);
}

void buffer_free(struct buffer *buffer, struct budget *budget)
{
	if (buffer->mapped) {
		budget->spill->unmap(budget->spill, buffer->bytes, buffer->mapped);
	} else {
		free(buffer->bytes);
		budget_return(budget, buffer->capacity);
	}
	*buffer = (struct buffer){ 0 };
}
