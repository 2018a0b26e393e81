#include "cql/exec/accuracy/error_bound.h"

#include <math.h>

/* The widest bound of the row's counts and sums, or -1 if it has none. Where an estimate's variance is not known, it is
 * at most the estimate times the most that one draw adds. */
static double bound_of_estimates(const struct plan *plan, struct sample_error error, const struct value *row)
{
	const struct error_basis *basis = &plan->circuit->error_basis;
	const struct value *estimates = row + basis->first,
			   *variances = estimates + basis->counts + basis->sums + basis->shares;
	double bound = -1;

	for (size_t i = 0; i < basis->counts + basis->sums; i++) {
		if (estimates[i].type == TYPE_NULL)
			continue;

		bool sums = i >= basis->counts;
		double estimate = value_number(&estimates[i]), heaviest = sums ? error.sum : error.count;
		double variance = basis->variances ? variances[i].real : heaviest * estimate;
		double slack = !sums ? error.slack * basis->edges : error.sum ? 0 : INFINITY;

		bound = fmax(bound, estimate > 0 ? (sample_error_margin(plan->log_two_over_delta, variance, heaviest) +
						    slack) /
							   estimate
						 : INFINITY);
	}
	return bound;
}

/* Stored estimates bring their bounds, as shares of themselves. */
static double bound_of_stored(const struct error_basis *basis, const struct value *row)
{
	const struct value *shares = row + basis->first + basis->counts + basis->sums;
	double share = basis->shares ? 0 : SHARE_UNKNOWN;

	for (size_t i = 0; i < basis->shares; i++)
		share = shares[i].type == TYPE_NULL ? share : fmax(share, shares[i].real);
	return share < SHARE_UNKNOWN ? share : INFINITY;
}

struct grade error_bound_grade(const struct plan *plan, struct verdict verdict, const struct value *row)
{
	struct sample_error error = verdict.sample_error;

	if (!verdict.whole || !sample_error_exists(error))
		return GRADE(verdict.quality);

	double bound = !error.stored                ? bound_of_estimates(plan, error, row)
		       : error.count || error.slack ? INFINITY
						    : bound_of_stored(&plan->circuit->error_basis, row);

	return (struct grade){ .quality = verdict.quality, .bounded = bound >= 0 && isfinite(bound), .error = bound };
}
