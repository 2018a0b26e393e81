/* Chooses the rate for SAMPLE WITHIN from what has been seen of a window's counts and sums. */
#pragma once

#include "bpf/table.h"
#include "cql/types/sample_spec.h"

/* Zeroed, it has seen nothing. */
struct sample_rate {
	struct {
		double total, peak; /* of the values' sizes */
		bool watched;
	} sums[CELL_LIMIT];
};

/* Adds to one of the counts or sums. Even a total of 0 makes it one that the rate must serve. */
void sample_rate_note(struct sample_rate *sample_rate, unsigned which, double total, double peak);
/* One in how many may be drawn from `scale` times what it has seen. `risk` is as for sample_error_margin. */
uint32_t sample_rate_rate(const struct sample_rate *sample_rate, double scale, double within, double risk);
