/* Picks the lighter half of some groups, in two passes and with no sorting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CULL_CLASSES = 256 };

/* Zeroed, it has counted none. */
struct cull {
	size_t classes[CULL_CLASSES], count;
	size_t class, quota; /* all of the lighter classes go, and the first so many of this one */
};

/* First each group is counted. No weight is negative. */
void cull_count(struct cull *cull, int64_t weight);
/* False if there were none. */
bool cull_decide(struct cull *cull);
/* Then each is asked about, once. */
bool cull_takes(struct cull *cull, int64_t weight);
