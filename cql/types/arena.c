#include "cql/types/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { BLOCK_SIZE = 32 << 10, ARENA_LIMIT = 256 << 20 };

struct arena_block {
	struct arena_block *next;
	size_t used, size;
	alignas(max_align_t) char bytes[];
};

void *arena_try_allocate(struct arena *arena, size_t size)
{
	struct arena_block *block = arena->blocks;

	size = roundup(size, alignof(max_align_t));
	if (!block || block->size - block->used < size) {
		size_t room = MAX(size, (size_t)BLOCK_SIZE);

		if (room > ARENA_LIMIT - arena->size)
			return NULL;
		block = calloc(1, sizeof *block + room);
		arena->starved = !block;
		if (!block)
			return NULL;
		block->next = arena->blocks;
		block->size = room;
		arena->blocks = block;
		arena->size += room;
	}
	block->used += size;
	return block->bytes + block->used - size;
}

void *arena_allocate(struct arena *arena, size_t size)
{
	void *bytes = arena_try_allocate(arena, size);

	if (!bytes)
		longjmp(*arena->exhausted, 1);
	return bytes;
}

/* The capacity is implied: the least power of two that holds the count. */
void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size)
{
	if (!count)
		return arena_allocate(arena, item_size);
	if (count & (count - 1))
		return items;
	return memcpy(arena_allocate(arena, 2 * count * item_size), items, count * item_size);
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
	return memcpy(arena_allocate(arena, length + 1), text, length);
}

char *arena_format(struct arena *arena, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);

	char *text = arena_allocate(arena, size);

	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	arena->size = 0;
}
