#include "cql/exec/accuracy/random.h"

#include <math.h>

double chance_fraction(struct chance *chance)
{
	return (double)((chance_next(chance) >> 11) + 1) * 0x1p-53;
}

int64_t chance_failures(struct chance *chance, double odds)
{
	return odds >= 1 ? 0 : (int64_t)fmin(log(chance_fraction(chance)) / log1p(-odds), 0x1p62);
}

/* Stepping from one success to the next takes too long when they are many. Their number is then as good as normal. */
int64_t chance_successes(struct chance *chance, int64_t tries, double odds)
{
	double mean = (double)tries * odds;
	int64_t count = 0;

	if (odds > 0.5)
		return odds >= 1 ? tries : tries - chance_successes(chance, tries, 1 - odds);
	if (mean > 200) {
		double radius = sqrt(-2 * log(chance_fraction(chance)) * mean * (1 - odds));

		return llround(fmin(fmax(mean + radius * cos(2 * M_PI * chance_fraction(chance)), 0), (double)tries));
	}
	while ((tries -= chance_failures(chance, odds) + 1) >= 0)
		count++;
	return count;
}
