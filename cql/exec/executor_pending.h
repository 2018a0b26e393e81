/* Questions about pending rows: those that a live executor has taken, but processes only at a later tick. */
#pragma once

#include "cql/exec/executor.h"

/* The last tick up to `limit` at which an operator first processes a row that came at `time`, or else `time`. */
int64_t executor_pending_last_tick(const struct executor *executor, int64_t time, int64_t limit);
/* False if a pending sum already overflows. Changes no state. */
bool executor_pending_sums_fit(const struct executor *executor, struct error *error);
