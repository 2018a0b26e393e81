#include "cql/exec/accuracy/rng.h"

#include <math.h>

double rng_fraction(struct rng *rng)
{
	return (double)((rng_next(rng) >> 11) + 1) * 0x1p-53;
}

int64_t rng_failures(struct rng *rng, double probability)
{
	return probability >= 1 ? 0 : (int64_t)fmin(log(rng_fraction(rng)) / log1p(-probability), 0x1p62);
}

/* Skips from one success to the next. That is too slow for a large mean, which gets the normal approximation. */
int64_t rng_successes(struct rng *rng, int64_t trials, double probability)
{
	double mean = (double)trials * probability;
	int64_t count = 0;

	if (probability > 0.5)
		return probability >= 1 ? trials : trials - rng_successes(rng, trials, 1 - probability);
	if (mean > 200) {
		double radius = sqrt(-2 * log(rng_fraction(rng)) * mean * (1 - probability));

		return llround(fmin(fmax(mean + radius * cos(2 * M_PI * rng_fraction(rng)), 0), (double)trials));
	}
	while ((trials -= rng_failures(rng, probability) + 1) >= 0)
		count++;
	return count;
}
