#include "cql/exec/accuracy/error_bound.h"

#include <math.h>
#include <sys/param.h>

static double least_of(const struct value *values, size_t count)
{
	double least = INFINITY;

	for (size_t i = 0; i < count; i++)
		least = values[i].type == TYPE_NULL ? least : MIN(least, value_number(&values[i]));
	return least;
}

struct support bound_support(const struct scheduler *scheduler, const struct value *row)
{
	const struct basis *basis = &scheduler->circuit->basis;

	struct support support = { least_of(row + basis->first, basis->counts),
				   least_of(row + basis->first + basis->counts, basis->sums),
				   basis->shares ? 0 : SHARE_UNKNOWN };

	row += basis->first + basis->counts + basis->sums;
	for (size_t i = 0; i < basis->shares; i++)
		support.share = row[i].type == TYPE_NULL ? support.share : MAX(support.share, row[i].real);
	return support;
}

/* An estimate's variance is at most itself times the most that one draw adds. */
static double bound_of(const struct scheduler *scheduler, double estimate, double heaviest, double slack)
{
	if (isinf(estimate))
		return -1;
	return estimate > 0
		       ? (sample_error_margin(scheduler->plan->risk, heaviest * estimate, heaviest) + slack) / estimate
		       : INFINITY;
}

struct grade bound_grade(const struct scheduler *scheduler, struct verdict verdict, struct support support)
{
	struct sample_error sample_error = verdict.sample_error;

	if (!verdict.whole || !sample_error_exists(sample_error))
		return GRADE(verdict.quality);

	double bound = fmax(bound_of(scheduler, support.count, sample_error.count,
				     sample_error.slack * scheduler->circuit->basis.edges),
			    bound_of(scheduler, support.sum, sample_error.sum, sample_error.sum ? 0 : INFINITY));

	if (sample_error.stored)
		bound = support.share < SHARE_UNKNOWN && !sample_error.count && !sample_error.slack ? support.share
												    : INFINITY;
	return (struct grade){ verdict.quality, bound >= 0 && isfinite(bound), bound };
}
