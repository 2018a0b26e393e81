/* A pseudo-random number generator. The same seed gives the same numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rng {
	uint64_t state;
};

/* SplitMix64. */
static inline uint64_t rng_next(struct rng *rng)
{
	uint64_t bits = rng->state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline bool rng_one_in(struct rng *rng, uint64_t count)
{
	return !((unsigned __int128)rng_next(rng) * count >> 64);
}

/* Uniform in (0, 1]. */
double rng_fraction(struct rng *rng);
/* Geometric: the number of failures before the first success. */
int64_t rng_failures(struct rng *rng, double probability);
/* Binomial: the number of successes. */
int64_t rng_successes(struct rng *rng, int64_t trials, double probability);
