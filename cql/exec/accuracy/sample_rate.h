/* Chooses the rate for SAMPLE WITHIN from what has been seen of a window's counts and sums. */
#pragma once

#include "bpf/table.h"
#include "cql/types/sample_spec.h"

/* Zeroed, it has seen nothing. */
struct governor {
	struct {
		double total, peak; /* of the values' sizes */
		bool watched;
	} sums[CELL_LIMIT];
};

/* Adds to one of the counts or sums. Even a total of 0 makes it one that the rate must serve. */
void governor_note(struct governor *governor, unsigned which, double total, double peak);
/* One in how many may be drawn from `scale` times what it has seen. `risk` is as for doubt_margin. */
uint32_t governor_rate(const struct governor *governor, double scale, double within, double risk);
