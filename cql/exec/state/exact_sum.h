/* Sums and sums of squares without rounding, so that removing a value exactly undoes adding it. Each is a two's
 * complement integer, lowest word first. For FLOAT its unit is the smallest subnormal double. */
#pragma once

#include "cql/types/value.h"

static inline size_t exact_sum_words(enum type type)
{
	return type == TYPE_FLOAT ? 34 : 2;
}

static inline size_t exact_square_words(enum type type)
{
	return 2 * exact_sum_words(type) - 1;
}

/* Adds an INT or a FLOAT, `weight` times. */
void exact_add(uint64_t *sum, const struct value *value, int64_t weight);
/* The same for the bits of many, each to the sum that lies `offset` words into its state. `with_squares`, a sum of
 * squares follows that. */
void exact_add_all(int64_t *const *states, size_t offset, bool with_squares, enum type type, const int64_t *values,
		   const int64_t *weights, size_t count);
/* Adds what is already a sum of the squares of some INTs. */
void exact_add_squared(uint64_t *squares, unsigned __int128 addend, int64_t weight);

/* Adds or subtracts another sum of `words` words. */
void exact_merge(uint64_t *sum, const uint64_t *other, size_t words, bool subtract);

double exact_sum(const uint64_t *sum, enum type type);
/* The sample standard deviation of two or more values. */
double exact_deviation(const uint64_t *sum, const uint64_t *squares, enum type type, int64_t count);
