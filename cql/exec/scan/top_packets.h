/* For a pass of which only the first packets in some order are needed: leaves out most of the others, before and after
 * they become rows. */
#pragma once

#include "cql/exec/scan/term_vector.h"
#include "cql/exec/state/top_rows.h"
#include "cql/plan/scan/pushdown.h"

/* It must not move once it has started. */
struct top_packets {
	struct top_rows rows; /* with a `width` of 0 if all packets are needed */
	struct buffer ranks;
	const struct scan_key *keys[TOP_ROWS_COLUMNS];
	struct vector columns[TOP_ROWS_COLUMNS];
	struct term_vector values[TOP_ROWS_COLUMNS];
	bool nulls[TOP_ROWS_COLUMNS][BATCH_SIZE];
};

void top_packets_start(struct top_packets *top, const struct scan *scan, struct budget *budget, uint64_t seed);
/* Keeps in the selection the packets that may be among the first, going by the rows so far. `stack` is for the layout's
 * terms. */
void top_packets_select(struct top_packets *top, const struct layout *layout, const struct frame_batch *batch,
			struct selection *selection, struct term_vector *stack);
/* The same for `*count` rows, as in native.h, which then count among the rows so far. Those that are kept are moved to
 * the end. */
bool top_packets_take(struct top_packets *top, const struct layout *layout, uint64_t *rows, size_t *count,
		      struct error *error);
