/* How far sampling and synopses can have moved an estimate, stretch by stretch of time, and the bound that follows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, there is none. */
struct doubt {
	double count, sum; /* the most that one draw adds to a count, and to a sum */
	double slack;      /* the most by which a synopsis is off at one edge of a range */
	double stored;     /* 1 if some rows came as estimates, with no bound but any that they bring */
};

static inline bool doubt_exists(struct doubt doubt)
{
	return doubt.count || doubt.slack || doubt.stored;
}

/* The greater of each. */
struct doubt doubt_either(struct doubt a, struct doubt b);
/* How far an estimate may lie from the truth, by Bernstein's inequality. `heaviest` is the most that one draw adds, and
 * `risk` is ln(2/δ) for a confidence of 1 - δ. */
double doubt_margin(double risk, double variance, double heaviest);

enum { DOUBT_LIMIT = 64 };

#define DOUBT_EVER INT64_MAX /* from minus this to this is all time */

/* It has no pointers, and is kept as bytes. Zeroed, it is empty. */
struct doubts {
	struct doubt past; /* of the stretches that have been forgotten */
	uint64_t count;
	struct doubtful {
		int64_t from, to;
		struct doubt doubt;
	} items[DOUBT_LIMIT];
};

/* Saying more of one stretch keeps the greater. The slacks of different stretches add up. */
void doubts_add(struct doubts *doubts, int64_t from, int64_t to, struct doubt doubt);
/* `from` is INT64_MIN for all since the start. */
struct doubt doubts_of(const struct doubts *doubts, int64_t from, int64_t to);
void doubts_shift(struct doubts *doubts, int64_t step);
void doubts_forget(struct doubts *doubts, int64_t before);
