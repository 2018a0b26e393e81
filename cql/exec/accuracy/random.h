/* Random numbers that one seed repeats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct chance {
	uint64_t state;
};

/* SplitMix64. */
static inline uint64_t chance_next(struct chance *chance)
{
	uint64_t bits = chance->state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline bool chance_one_in(struct chance *chance, uint64_t count)
{
	return !((unsigned __int128)chance_next(chance) * count >> 64);
}

/* Above 0, and at most 1. */
double chance_fraction(struct chance *chance);
/* How many tries fail before the first that succeeds; and how many of `tries` succeed. */
int64_t chance_failures(struct chance *chance, double odds);
int64_t chance_successes(struct chance *chance, int64_t tries, double odds);
