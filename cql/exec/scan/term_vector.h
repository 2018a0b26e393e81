/* Computes a term for many packets at once, so that the cost of interpreting it is shared among them. */
#pragma once

#include "cql/exec/scan/frame_batch.h"

struct term_vector {
	int64_t values[BATCH_SIZE];
};

/* The result is in the first of `term->stack` vectors. */
void term_vector_compute(const struct term *term, const struct frame_batch *frame_batch,
			 const struct selection *selection, struct term_vector *stack);
