/* Chooses the rate for SAMPLE WITHIN from what has been seen of a window's counts and sums. */
#pragma once

#include "bpf/table.h"
#include "cql/types/sample_spec.h"

/* Zeroed, it has seen nothing. */
struct sample_rate {
	struct {
		double total, peak; /* of the values' magnitudes */
		bool used;
	} sums[CELL_LIMIT];
};

/* Adds to one of the counts or sums. From then on the rate must meet the bound for it, even if its total is 0. */
void sample_rate_note(struct sample_rate *sample_rate, unsigned cell, double total, double peak);
/* The largest N for which sampling 1 in N meets `within`, on `scale` times the traffic seen. `log_two_over_delta` is as
 * for sample_error_margin. */
uint32_t sample_rate_choose(const struct sample_rate *sample_rate, double scale, double within,
			    double log_two_over_delta);
