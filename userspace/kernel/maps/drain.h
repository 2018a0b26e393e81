/* Reads a table group's share of a half, a slice at a time, as one scan of one query understands it. The counters may
 * hold its parts and totals in another order, and other totals beside them. */
#pragma once

#include "userspace/kernel/monitor.h"

/* Set the first four and leave the rest zero. */
struct drain {
	bool (*take)(struct drain *drain, const struct partials *partials, struct error *error);
	bool (*lose)(struct drain *drain, const struct loss *loss, struct error *error);
	const struct lower *lower;
	uint32_t table_group;

	bool done;
	bool unreadable; /* a counter from another version held packets that could not be given to this scan */
	size_t cpu;      /* whose rows are being taken */

	unsigned half;
	const struct counter *counter;
	size_t stripe; /* among the counter's, table by table; past them comes the ring */
	struct slot_walk walk;
	unsigned long position;
};

/* A half that is live can be swept too, for a glimpse: its rows may change under the reader, and its ring is not read.
 * No counter may be made or discarded until the drain is done. */
void drain_begin(struct drain *drain, const struct monitor *monitor, unsigned half);
/* Hands on about `rows` more. */
bool drain_on(struct drain *drain, const struct monitor *monitor, size_t rows, struct error *error);

/* For a reader that need not survive being killed: hands the live half's records to the drains as they come, and frees
 * the ring of them. `spilling` is set if a table sent any. */
bool drain_skim(struct drain *const *drains, size_t count, struct monitor *monitor, bool *spilling,
		struct error *error);
