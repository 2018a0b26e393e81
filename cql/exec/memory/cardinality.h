/* How many different values the groups that a leaf is about to send have in some of their keys. */
#pragma once

#include "cql/exec/upper.h"

/* At least that number, or SIZE_MAX if they cannot be counted within `memory`. `keys` has a bit for each key that
 * counts. Some groups must be due. */
size_t cardinality_count(struct upper *upper, uint64_t keys, size_t memory);
