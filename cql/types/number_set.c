#include "cql/types/number_set.h"

/* A search that must go past its first slot costs a mispredicted branch, so a small set gets more slots than it needs.
 */
enum { SLOTS_PER_NUMBER = NUMBER_SET_COST / sizeof(int64_t) / 2, LEAST_SLOTS = 2048 };

const struct number_set *number_set_new(struct arena *arena, const int64_t *numbers, size_t count, uint64_t seed)
{
	struct number_set *set = arena_new(arena, struct number_set, 1);
	size_t size = LEAST_SLOTS;

	while (size < SLOTS_PER_NUMBER * count)
		size *= 2;

	int64_t *slots = arena_new(arena, int64_t, size);

	*set = (struct number_set){ .slots = slots,
				    .filler = *numbers,
				    .multiplier = seed | 1,
				    .shift = 64 - (unsigned)__builtin_ctzll(size) };
	for (size_t i = 0; i < size; i++)
		slots[i] = set->filler;
	for (size_t i = 0; i < count; i++)
		slots[number_set_place(set, numbers[i])] = numbers[i];
	return set;
}
