/* What the forecast operator tells beyond its rows. */
#pragma once

#include "cql/exec/operators/operator.h"

/* How often a group has gone without a score, as there was no memory for its model. It never falls. */
int64_t forecast_unscored(const struct op *op);
