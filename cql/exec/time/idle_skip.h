/* Passes over a stretch of a file's time in which ticks only repeat themselves.
 *
 * An operator that sends its whole answer has work at every tick, and so has one that divides by the time. Where
 * nothing above can tell those ticks apart, they are done at once: as one row of their joint weight, or not at all. */
#pragma once

#include "cql/exec/scheduler.h"

struct idle_skip {
	int64_t until;         /* no row comes, and no leaf ticks, before this */
	int64_t wanted;        /* the sink can do without the root's answers before this, if they are like the last */
	int64_t answers, last; /* set to how many such answers it did without, and when the last was */
};

/* Whether it can ever have one. */
bool idle_skip_is_possible(const struct scheduler *scheduler);
/* Moves on as far as it can, but leaves the idle skip's last tick to be run. */
bool idle_skip_pass(struct scheduler *scheduler, struct idle_skip *idle_skip);
