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

struct support bound_support(const struct machine *machine, const struct value *row)
{
	const struct basis *basis = &machine->circuit->basis;

	struct support support = { least_of(row + basis->first, basis->counts),
				   least_of(row + basis->first + basis->counts, basis->sums),
				   basis->shares ? 0 : SHARE_UNKNOWN };

	row += basis->first + basis->counts + basis->sums;
	for (size_t i = 0; i < basis->shares; i++)
		support.share = row[i].type == TYPE_NULL ? support.share : MAX(support.share, row[i].real);
	return support;
}

/* An estimate's variance is at most itself times the most that one draw adds. */
static double bound_of(const struct machine *machine, double estimate, double heaviest, double slack)
{
	if (isinf(estimate))
		return -1;
	return estimate > 0 ? (doubt_margin(machine->plan->risk, heaviest * estimate, heaviest) + slack) / estimate
			    : INFINITY;
}

struct grade bound_grade(const struct machine *machine, struct verdict verdict, struct support support)
{
	struct doubt doubt = verdict.doubt;

	if (!verdict.whole || !doubt_exists(doubt))
		return GRADE(verdict.quality);

	double bound = fmax(bound_of(machine, support.count, doubt.count, doubt.slack * machine->circuit->basis.edges),
			    bound_of(machine, support.sum, doubt.sum, doubt.sum ? 0 : INFINITY));

	if (doubt.stored)
		bound = support.share < SHARE_UNKNOWN && !doubt.count && !doubt.slack ? support.share : INFINITY;
	return (struct grade){ verdict.quality, bound >= 0 && isfinite(bound), bound };
}
