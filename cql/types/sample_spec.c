#include "cql/types/sample_spec.h"

#include <stdlib.h>
#include <strings.h>

bool shed_parse(const char *text, int64_t *threshold)
{
	char *unit;
	double rate = strtod(text, &unit);

	if (!strcasecmp(text, "never") || !strcasecmp(text, "auto")) {
		*threshold = strcasecmp(text, "auto") ? SHED_NEVER : SHED_AS_NEEDED;
		return true;
	}
	rate *= !*unit ? 1 : !strcasecmp(unit, "k") ? 1e3 : !strcasecmp(unit, "M") ? 1e6 : 0;
	if (!(rate >= 1 && rate <= 1e12))
		return false;
	*threshold = (int64_t)rate;
	return true;
}

const char *synopsis_kind_name(enum synopsis_kind kind)
{
	static const char *const names[SYNOPSIS_KINDS] = { "CONCISE", "COUNTING", "HISTOGRAM", "WAVELET" };

	return names[kind];
}
