/* How far sampling and synopses can have moved an estimate, stretch by stretch of time, and the bound that follows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, there is none. */
struct sample_error {
	double count, sum; /* the most that one draw adds to a count, and to a sum */
	double slack;      /* the most by which a synopsis is off at one edge of a range */
	double stored;     /* 1 if some rows came as estimates, with no bound but any that they bring */
};

static inline bool sample_error_exists(struct sample_error sample_error)
{
	return sample_error.count || sample_error.slack || sample_error.stored;
}

/* The greater of each. */
struct sample_error sample_error_either(struct sample_error a, struct sample_error b);
/* How far an estimate may lie from the truth, by Bernstein's inequality. `heaviest` is the most that one draw adds, and
 * `risk` is ln(2/δ) for a confidence of 1 - δ. */
double sample_error_margin(double risk, double variance, double heaviest);

enum { SAMPLE_ERROR_LIMIT = 64 };

#define SAMPLE_ERROR_EVER INT64_MAX /* from minus this to this is all time */

/* It has no pointers, and is kept as bytes. Zeroed, it is empty. */
struct sample_errors {
	struct sample_error past; /* of the stretches that have been forgotten */
	uint64_t count;
	struct sample_error_span {
		int64_t from, to;
		struct sample_error sample_error;
	} items[SAMPLE_ERROR_LIMIT];
};

/* Saying more of one stretch keeps the greater. The slacks of different stretches add up. */
void sample_errors_add(struct sample_errors *sample_errors, int64_t from, int64_t to, struct sample_error sample_error);
/* `from` is INT64_MIN for all since the start. */
struct sample_error sample_errors_of(const struct sample_errors *sample_errors, int64_t from, int64_t to);
void sample_errors_shift(struct sample_errors *sample_errors, int64_t step);
void sample_errors_forget(struct sample_errors *sample_errors, int64_t before);
