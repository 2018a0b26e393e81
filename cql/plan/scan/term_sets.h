/* For native code: turns a long list of comparisons with constants into one search of a set. A BPF program jumps out of
 * such a list, but native code would make every comparison for every packet. */
#pragma once

#include "cql/plan/scan/term.h"

/* A term with the same value. The seed is for number_set_new. */
const struct term *term_use_sets(struct arena *arena, const struct term *term, uint64_t seed);
