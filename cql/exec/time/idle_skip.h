/* Skips a stretch of a file's time in which ticks only repeat themselves.
 *
 * An operator that sends its whole answer has work at every tick, and so has one that divides by the time. Where
 * nothing above can tell those ticks apart, they are done at once: as one row of their joint weight, or not at all. */
#pragma once

#include "cql/exec/scheduler.h"

/* No row comes before `until`. Moves on as far as it can, but leaves the last idle tick to be run. It may start work.
 */
bool idle_skip(struct scheduler *scheduler, int64_t until);

/* For op_type.idle_until: whether all above the operator depends only on its rows at the end; and whether each of its
 * rows is a row of the root's answer, whatever its values. */
bool idle_counts_only_at_end(const struct op *op);
bool idle_is_shown_as_it_is(const struct op *op);
