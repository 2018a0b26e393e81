/* The parameters of SAMPLE, of CREATE SYNOPSIS, and of load shedding. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SAMPLE_RATE_LIMIT = 10 * 1000 * 1000, SYNOPSIS_SIZE_LIMIT = 1000 * 1000 };

/* A shedding threshold is a number of packets a second, or one of these. */
enum { SHED_AS_NEEDED = 0, SHED_NEVER = -1 };

/* Parses "never", "auto", or a rate such as 500000 or 1.5M. */
bool shed_parse(const char *text, int64_t *threshold);

/* A zeroed one takes every row. */
struct sample {
	uint32_t one_in;
	double within, confidence; /* fractions, or 0 */

	/* Set by the planner. */
	uint32_t random_stream; /* samples with different random streams are independent */
	int64_t range;          /* the length of the window that `within` applies to, or 0 for all time */
	bool listed;            /* its rows are printed as they are, so they are never scaled or shed */
};

static inline bool sample_is_asked(const struct sample *sample)
{
	return sample->one_in || sample->within;
}

enum synopsis_kind { SYNOPSIS_CONCISE, SYNOPSIS_COUNTING, SYNOPSIS_HISTOGRAM, SYNOPSIS_WAVELET, SYNOPSIS_KINDS };

/* In capitals. */
const char *synopsis_kind_name(enum synopsis_kind kind);
