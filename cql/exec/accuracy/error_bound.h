/* The error bound of each row of a circuit's answer, from the sample error in what it rests on. */
#pragma once

#include "cql/exec/operators/operator.h"

/* The least of the counts behind a row of the root's input, and of the sums; INFINITY where it has none. */
struct support {
	double count, sum;
	double share; /* the widest of its stored bounds */
};

struct support bound_support(const struct scheduler *scheduler, const struct value *row);
struct grade bound_grade(const struct scheduler *scheduler, struct verdict verdict, struct support support);
