/* What starting afresh needs to know of an executor's tables. */
#pragma once

#include "cql/exec/scheduler.h"

/* Whether it is at work on a table's rows. A table must be whole, so that work cannot be dropped. */
bool executor_is_at_tables(const struct scheduler *scheduler);
/* Whether it reads only tables, and starting afresh drops its rows from the operators above. */
bool executor_table_is_resent(const struct op *op);
/* Has those operators send their rows again, before any other work goes on. */
void executor_resend_tables(struct scheduler *scheduler);
