/* The error bound of one row of an answer, from the sample error of what it rests on. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/plan/plan.h"

/* `row` is one of the root's input, with the counts and sums that the circuit's basis names. */
struct grade error_bound_grade(const struct plan *plan, struct verdict verdict, const struct value *row);
