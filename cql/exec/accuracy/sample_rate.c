#include "cql/exec/accuracy/sample_rate.h"

#include <math.h>

void sample_rate_note(struct sample_rate *sample_rate, unsigned cell, double total, double peak)
{
	sample_rate->sums[cell].total += total;
	sample_rate->sums[cell].peak = fmax(sample_rate->sums[cell].peak, peak);
	sample_rate->sums[cell].used = true;
}

/* Hoeffding's inequality asks for a probability of C/ε, where C² = (σ² + μ²) / (2Nμ²) · log_two_over_delta. The second
 * moment σ² + μ² is at most peak · μ, so that C² is at most log_two_over_delta / (2 · draws), with draws = Nμ / peak.
 * Where that is few, the bound that will be printed is the stricter one, and it must come out within ε too. */
uint32_t sample_rate_choose(const struct sample_rate *sample_rate, double scale, double within,
			    double log_two_over_delta)
{
	double draws = INFINITY, root = (sqrt(1 + 4 * within) - 1) / 2;

	for (unsigned i = 0; i < CELL_LIMIT; i++)
		if (sample_rate->sums[i].used)
			draws = fmin(draws,
				     scale * sample_rate->sums[i].total / fmax(sample_rate->sums[i].peak, 1e-300));
	if (isinf(draws))
		return 1;

	double rate =
		fmin(within * sqrt(2 * draws / log_two_over_delta), root * root * draws / (2 * log_two_over_delta));

	return (uint32_t)fmin(fmax(rate, 1), SAMPLE_RATE_LIMIT);
}
