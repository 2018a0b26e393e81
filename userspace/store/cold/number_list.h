/* The numbers of a slab's columns, in a form in which any one can be read without unpacking the rest.
 *
 * That form is directly addressable codes. The first level has the low bits of every number, and a bitmap of those that
 * have more. The next level has the next bits of only those, and so on. A list that zstd makes much smaller is stored
 * as planes instead (column_coding.h), as all lists were in version 2 of the store. */
#pragma once

#include "userspace/store/cold/column_coding.h"

enum { LEVEL_LIMIT = 4, NUMBER_RUN = 1024 };

struct level {
	const uint8_t *bits;
	const uint8_t *more; /* the bitmap; NULL in the last level */
	size_t width, count; /* bits of each number, and how many numbers reach this level */
	size_t ranks;        /* where its counts of set bits begin in the list's buffer */
};

/* Zeroed, it can be unpacked into, again and again. It borrows the bytes that it was unpacked from. */
struct number_list {
	/* With levels, the buffer has a uint32_t for each 64 bits of a bitmap: how many are set before them. */
	struct numbers numbers;
	size_t level_count; /* or 0 for planes */
	struct level levels[LEVEL_LIMIT];
};

void number_list_pack(struct packer *packer, struct buffer *to, const uint64_t *numbers, size_t count);

bool number_list_unpack(struct unpacker *unpacker, struct slice *from, struct number_list *list, size_t count);
/* Takes a bare plane as a list of its bytes. */
bool number_list_unpack_plane(struct unpacker *unpacker, struct slice *from, struct number_list *list, size_t count);
void number_list_free(struct number_list *list);

uint64_t number_list_at(const struct number_list *list, size_t index);
/* Reads up to NUMBER_RUN of them from `first` on, and returns how many. */
size_t number_list_read(const struct number_list *list, size_t first, uint64_t *to);

/* Whether each is known to equal the base. */
static inline bool number_list_is_constant(const struct number_list *list)
{
	return !list->level_count && !list->numbers.width;
}
