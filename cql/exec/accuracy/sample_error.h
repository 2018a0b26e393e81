/* Records how far sampling and synopses can have moved an estimate in each span of time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero means no error. */
struct sample_error {
	double count, sum; /* the most that one draw adds to a count, and to a sum */
	double slack;      /* the most by which a synopsis is off at one edge of a range */
	double stored;     /* 1 if some rows were stored estimates, whose only bound is the one stored with them */
};

static inline bool sample_error_exists(struct sample_error sample_error)
{
	return sample_error.count || sample_error.slack || sample_error.stored;
}

/* The maximum of each member. */
struct sample_error sample_error_either(struct sample_error a, struct sample_error b);
/* How far an estimate may lie from the truth, by Bernstein's inequality. `heaviest` is the most that one draw adds, and
 * `log_two_over_delta` is ln(2/δ) for a confidence of 1 - δ. */
double sample_error_margin(double log_two_over_delta, double variance, double heaviest);

enum { SAMPLE_ERROR_LIMIT = 64 };

#define SAMPLE_ERROR_EVER INT64_MAX /* a span from minus this to this covers all time */

/* Zeroed, it is empty. */
struct sample_errors {
	struct sample_error past; /* of the spans that have been forgotten */
	uint64_t count;
	struct sample_error_span {
		int64_t from, to;
		struct sample_error sample_error;
	} items[SAMPLE_ERROR_LIMIT];
};

/* A span that is added twice keeps the greater error. The slacks of different spans add up. */
void sample_errors_add(struct sample_errors *errors, int64_t from, int64_t to, struct sample_error sample_error);
/* The combined error of the spans that overlap a period. A `from` of INT64_MIN includes the forgotten ones. */
struct sample_error sample_errors_of(const struct sample_errors *errors, int64_t from, int64_t to);
void sample_errors_shift(struct sample_errors *errors, int64_t step);
void sample_errors_forget(struct sample_errors *errors, int64_t before);
