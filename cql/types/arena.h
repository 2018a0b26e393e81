/* Memory that lives as long as one query and is freed at once. */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
/* The struct that `pointer` is a member of. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* A zeroed arena is ready once `exhausted` is set. */
struct arena {
	struct arena_block *blocks;
	size_t size; /* of all blocks */
	/* Allocation never returns NULL: it jumps here instead, so the compiler's phases need no checks. */
	jmp_buf *exhausted;
	bool starved; /* that was because the system had no memory, and not for its own limit */
};

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t size);
/* The same, but it returns NULL where that jumps. */
void *arena_try_allocate(struct arena *arena, size_t size);
#define arena_new(arena, type, count) ((type *)arena_allocate(arena, sizeof(type) * (count)))

/* Returns `items` with room for one more. An array must be grown by this alone, from NULL. */
__attribute__((returns_nonnull)) void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size);
#define arena_append(arena, items, count, ...)                                                                         \
	do {                                                                                                           \
		__typeof__(*(items)) appended = __VA_ARGS__;                                                           \
		(items) = arena_extend(arena, items, count, sizeof(__typeof__(appended)));                             \
		(items)[(count)++] = appended;                                                                         \
	} while (0)

/* A copy with a NUL after it. */
char *arena_text(struct arena *arena, const char *text, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_format(struct arena *arena, const char *format, ...);
void arena_free(struct arena *arena);
