/* What other files need of the comparisons. */
#pragma once

#include "cql/plan/expr/expr.h"

/* Makes a call that has not been made yet an IN list that is searched. Its members must be constants. */
void comparison_sort_list(struct expr *call);
