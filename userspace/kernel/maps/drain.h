/* Reads a lineage's share of a half, a slice at a time, as one scan of one query understands it. The counters may hold
 * its parts and totals in another order, and other totals beside them. */
#pragma once

#include "userspace/kernel/monitor.h"

/* Set the first four and leave the rest zero. */
struct sweep {
	bool (*take)(struct sweep *sweep, const struct partials *partials, struct error *error);
	bool (*lose)(struct sweep *sweep, const struct loss *loss, struct error *error);
	const struct lower *lower;
	uint32_t lineage;

	bool done;
	bool unreadable; /* a counter from another version held packets that could not be given to this scan */
	size_t cpu;      /* whose rows are being taken */

	unsigned half;
	const struct counter *counter;
	size_t stripe; /* among the counter's, table by table; past them comes the ring */
	struct walk walk;
	unsigned long position;
};

/* A half that is live can be swept too, for a glimpse: its rows may change under the reader, and its ring is not read.
 * No counter may be made or discarded until the sweep is done. */
void sweep_begin(struct sweep *sweep, const struct monitor *monitor, unsigned half);
/* Hands on about `rows` more. */
bool sweep_on(struct sweep *sweep, const struct monitor *monitor, size_t rows, struct error *error);

/* For a reader that need not survive being killed: hands the live half's records to the sweeps as they come, and frees
 * the ring of them. `spilling` is set if a table sent any. */
bool sweep_skim(struct sweep *const *sweeps, size_t count, struct monitor *monitor, bool *spilling,
		struct error *error);
