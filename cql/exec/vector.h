/* Computes a term for many packets at once, so that choosing what to do is paid for once. */
#pragma once

#include "cql/exec/native.h"

struct selection {
	const struct packet *packets[BATCH_SIZE];
	size_t count;
};

struct vector {
	int64_t values[BATCH_SIZE];
};

/* The result is in the first of `term->stack` vectors. */
void vector_compute(const struct term *term, const struct selection *selection, struct vector *stack);
