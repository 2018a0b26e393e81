/* How a live circuit follows a clock that leaps: forwards over time that was not watched, or backwards.
 *
 * Its operators' time never goes back. When the clock does, the scheduler's time goes on ahead of it by a `lead`, which
 * is added to every time that comes in and taken from every time that goes out. */
#pragma once

#include "cql/exec/scheduler.h"

/* What to add to the lead when the clock is stepped. It keeps every tick on the clock's boundaries, so the scheduler's
 * time may go a little forwards. It is 0 if the scheduler is to wait for the clock instead. */
int64_t clock_step_lead(const struct scheduler *scheduler, int64_t step);

/* Once all that was watched has left every window, the ticks before this time have nothing to add. Else its `now`. */
int64_t clock_step_unwatched(const struct scheduler *scheduler);
/* No tick depends on rows that came longer ago than this, but through what is kept for ever. */
int64_t clock_step_reach(const struct scheduler *scheduler);
