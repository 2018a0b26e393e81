/* Rows that a live circuit has taken, and works out only at a later tick. */
#pragma once

#include "cql/exec/executor.h"

/* The last tick up to `limit` at which an operator first works on a row that came at `time`; `time` if there is none.
 */
int64_t pending_last_tick(const struct executor *executor, int64_t time, int64_t limit);
/* False if a sum that waits for its tick overflows as it stands. Changes no state. */
bool pending_sums_fit(const struct executor *executor, struct error *error);
