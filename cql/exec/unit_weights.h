/* Most batches have rows that all come once, or all leave once. Their weights then point into these arrays, which are
 * never written, so an operator can tell so at once and need not read them. Any other weights are just as valid. */
#pragma once

#include "cql/types/row_batch.h"

extern const int64_t unit_weights_coming[BATCH_ROWS], unit_weights_leaving[BATCH_ROWS];

/* For a batch whose rows all weigh `unit`, which is 1 or -1. */
static inline int64_t *unit_weights(int64_t unit)
{
	return (int64_t *)(unit > 0 ? unit_weights_coming : unit_weights_leaving);
}

/* 1 or -1 if the weights lie in those arrays; else 0. */
static inline int64_t unit_of_weights(const int64_t *weights)
{
	return ((uintptr_t)weights - (uintptr_t)unit_weights_coming < sizeof unit_weights_coming) -
	       ((uintptr_t)weights - (uintptr_t)unit_weights_leaving < sizeof unit_weights_leaving);
}
