/* For a batch of calls with two arguments whose result is NULL if either is. The values are computed for all rows with
 * no branch, as those of NULLs are zeros. A call that fails only for such a row is tried again row by row. */
#pragma once

#include <string.h>

#include "cql/types/row_batch.h"

/* Before the values are computed. */
static inline void strict_batch_begin(const struct vector *args, const struct vector *result, size_t count)
{
	const bool *a = args[0].nulls, *b = args[1].nulls;
	bool *to = result->nulls, in_a = memchr(a, true, count), in_b = memchr(b, true, count);

	if (!in_a || !in_b)
		memcpy(to, in_a ? a : b, count);
	for (size_t row = 0; in_a && in_b && row < count; row++)
		to[row] = a[row] | b[row];
}

/* After. */
static inline void strict_batch_end(const struct vector *result, size_t count)
{
	const struct vector to = *result;

	for (size_t row = memchr(to.nulls, true, count) ? 0 : count; row < count; row++)
		to.integers[row] &= (int64_t)to.nulls[row] - 1;
}
