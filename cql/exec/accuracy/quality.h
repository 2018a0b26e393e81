/* An answer is as good as the worst of what it rests on. That is found by asking each operator, from the root down,
 * which period of its inputs' time lies behind a period of its own. */
#pragma once

#include "cql/exec/scheduler.h"

/* On what an operator's answer at that tick rests on. Its quality does not yet tell of its sample error. */
struct verdict quality_of(const struct op *op, int64_t tick);
/* Whether rows that it would send at the tick under way may be false, for lack of other rows. They are then withheld.
 */
bool quality_may_invent(const struct op *op);
/* On the root's answer at `end`. */
struct verdict quality_of_answer(const struct scheduler *scheduler, int64_t end);
/* Drops the gaps that no later answer can rest on, other than for being in the past. */
void quality_forget_gaps(struct scheduler *scheduler);
