/* Bounds the work for a long gap between the rows of files, in a circuit that counts empty windows.
 *
 * Most gaps are passed over whole and exactly (idle_skip.h). Where the ticks must be run one by one, as when each
 * prints a row or its ts is used, a gap that would take more than LONG_GAP_TICKS is left out, with a notice. The
 * circuit jumps to shortly before the gap's end, and prints nothing until its windows hold only time from after the
 * jump. */
#pragma once

#include "cql/exec/scheduler.h"

enum { LONG_GAP_TICKS = 1000 * 1000 };

/* Zeroed to begin with. */
struct long_gap {
	int64_t end;       /* no row comes before this */
	int64_t reach;     /* how long the circuit's windows remember a row */
	int64_t idle_from; /* the windows have forgotten the last row by this time */
	int64_t ticks;     /* run since then */
	struct sink *sink; /* the scheduler's own while it is muted, or NULL */
	struct sink muted;
	bool changed_answers; /* some gap was left out of a query that remembers all its input */
};

/* Before each tick. No row comes before `end`. It may move the scheduler on. */
bool long_gap_pass(struct long_gap *gap, struct scheduler *scheduler, int64_t end);
/* Before each tick is run, with its time, and at the gap's end. */
bool long_gap_reach(struct long_gap *gap, struct scheduler *scheduler, int64_t time);
