/* Picks the lighter half of some groups, in two passes and with no sorting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EVICT_CLASSES = 256 };

/* Zeroed, it has counted none. */
struct evict {
	size_t classes[EVICT_CLASSES], count;
	size_t class, quota; /* all of the lighter classes go, and the first so many of this one */
};

/* First each group is counted. No weight is negative. */
void evict_count(struct evict *evict, int64_t weight);
/* False if there were none. */
bool evict_decide(struct evict *evict);
/* Then each is asked about, once. */
bool evict_takes(struct evict *evict, int64_t weight);
