/* Networks: the one that an address is in, and whether it lies within another. */
#pragma once

#include "cql/plan/scan/lowered_expr.h"

/* Whether a known IP or PREFIX lies within a constant one. */
const struct term *address_lower_within(struct arena *arena, const struct lowered *inner, const struct value *outer);
