#include "cql/exec/accuracy/random.h"

#include <math.h>

double rng_fraction(struct rng *rng)
{
	return (double)((rng_next(rng) >> 11) + 1) * 0x1p-53;
}

int64_t rng_failures(struct rng *rng, double odds)
{
	return odds >= 1 ? 0 : (int64_t)fmin(log(rng_fraction(rng)) / log1p(-odds), 0x1p62);
}

/* Stepping from one success to the next takes too long when they are many. Their number is then as good as normal. */
int64_t rng_successes(struct rng *rng, int64_t tries, double odds)
{
	double mean = (double)tries * odds;
	int64_t count = 0;

	if (odds > 0.5)
		return odds >= 1 ? tries : tries - rng_successes(rng, tries, 1 - odds);
	if (mean > 200) {
		double radius = sqrt(-2 * log(rng_fraction(rng)) * mean * (1 - odds));

		return llround(fmin(fmax(mean + radius * cos(2 * M_PI * rng_fraction(rng)), 0), (double)tries));
	}
	while ((tries -= rng_failures(rng, odds) + 1) >= 0)
		count++;
	return count;
}
