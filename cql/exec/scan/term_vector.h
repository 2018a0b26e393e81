/* Computes a term for many packets at once, so that the cost of interpreting it is shared among them. */
#pragma once

#include "cql/exec/scan/frame_batch.h"

struct term_vector {
	int64_t values[BATCH_SIZE];
};

enum { VALUES_AT_ONCE = 16 };

_Static_assert(BATCH_SIZE % VALUES_AT_ONCE == 0, "EACH stays within a vector");

/* A loop over the first `count` values and perhaps a few more, whose results mean nothing. At -O2 gcc uses SIMD only in
 * a loop whose length it knows. */
#define EACH(i, count)                                                                                                 \
	for (size_t first = 0; first < (count); first += VALUES_AT_ONCE)                                               \
	_Pragma("GCC unroll 16") for (size_t step = 0, i = first; step < VALUES_AT_ONCE; step++, i++)

/* `stack` must have `term->stack` vectors. The result is left in the first. */
void term_vector_compute(const struct term *term, const struct frame_batch *batch, const struct selection *selection,
			 struct term_vector *stack);
