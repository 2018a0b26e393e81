/* What SAMPLE and CREATE SYNOPSIS ask for, and when to shed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SAMPLE_RATE_LIMIT = 10 * 1000 * 1000, SYNOPSIS_SIZE_LIMIT = 1000 * 1000 };

/* A threshold is packets a second, or one of these. */
enum { SHED_AS_NEEDED = 0, SHED_NEVER = -1 };

/* "never", or a rate such as 500000 or 1.5M. */
bool shed_parse(const char *text, int64_t *threshold);

/* Zeroed, every row is taken. */
struct sample {
	uint32_t one_in;
	double within, confidence; /* fractions, or 0 */

	/* Set by the planner. */
	uint32_t lot;  /* samples with different lots are independent */
	int64_t range; /* of the window that `within` is for, or 0 for all time */
	bool listed;   /* its rows are printed as they are, so they are never scaled or shed */
};

static inline bool sample_is_asked(const struct sample *sample)
{
	return sample->one_in || sample->within;
}

enum synopsis_kind { SYNOPSIS_CONCISE, SYNOPSIS_COUNTING, SYNOPSIS_HISTOGRAM, SYNOPSIS_WAVELET, SYNOPSIS_KINDS };

/* In capitals. */
const char *synopsis_kind_name(enum synopsis_kind kind);
