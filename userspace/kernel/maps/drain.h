/* A drain reads what one scan counted during a half: slots, overflow rows and ring records. It works in slices. Scans
 * may share a counter, which may hold their key parts and totals in another order, and other totals too. */
#pragma once

#include "userspace/kernel/monitor.h"

/* The caller sets the first four members, and zeroes the rest. */
struct drain {
	bool (*take)(struct drain *drain, const struct partials *partials, struct error *error);
	bool (*lose)(struct drain *drain, const struct loss *loss, struct error *error);
	const struct scan_spec *scan_spec;
	uint32_t table_group;

	bool done;
	bool unreadable; /* a counter left by another version held packets that this scan cannot read */
	size_t cpu;      /* the CPU whose rows are being read */

	unsigned half;
	const struct counter *counter;
	size_t stripe; /* the index among all the counter's stripes; after the last, the ring is read */
	struct slot_walk walk;
	unsigned long position;
};

/* A live half can be drained too, for a preview: its rows may change while they are read, and the ring is not read. No
 * counter may be made or discarded until the drain is done. */
void drain_begin(struct drain *drain, const struct monitor *monitor, unsigned half);
/* Passes on about `rows` more rows. */
bool drain_on(struct drain *drain, const struct monitor *monitor, size_t rows, struct error *error);

/* For a reader that need not survive a kill: passes the live half's ring records to the drains now, and releases them.
 * Sets `spilling` if any came from a table that was short of slots. */
bool drain_skim(struct drain *const *drains, size_t count, struct monitor *monitor, bool *spilling,
		struct error *error);
