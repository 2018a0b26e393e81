/* A set of 64-bit numbers that is made once, and then only searched. */
#pragma once

#include <stdint.h>

#include "cql/types/arena.h"

struct number_set {
	const int64_t *slots;
	int64_t filler; /* a member, which the free slots hold too, so that no number need be reserved for them */
	uint64_t multiplier;
	unsigned shift;
};

enum { NUMBER_SET_COST = 64 }; /* the most bytes for each number */

/* Of at least one number; they may repeat. The seed is secret, so that no input can make it slow. */
const struct number_set *number_set_new(struct arena *arena, const int64_t *numbers, size_t count, uint64_t seed);

/* The number's slot, or the free one where it would go. */
static inline size_t number_set_place(const struct number_set *set, int64_t number)
{
	size_t place = __builtin_bswap64((uint64_t)number * set->multiplier) * set->multiplier >> set->shift;

	while ((set->slots[place] != number) & (set->slots[place] != set->filler))
		place = (place + 1) & UINT64_MAX >> set->shift;
	return place;
}

static inline bool number_set_has(const struct number_set *set, int64_t number)
{
	return set->slots[number_set_place(set, number)] == number;
}
