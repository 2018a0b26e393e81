#include "cql/exec/memory/evict.h"

/* Four classes for each doubling. */
static size_t class_of(int64_t weight)
{
	int magnitude = 63 - __builtin_clzll((uint64_t)weight | 4);

	return 4 * (size_t)(magnitude - 2) + (size_t)(weight >> (magnitude - 2));
}

void evict_count(struct evict *evict, int64_t weight)
{
	evict->classes[class_of(weight)]++;
	evict->count++;
}

bool evict_decide(struct evict *evict)
{
	for (evict->quota = (evict->count + 1) / 2; evict->quota > evict->classes[evict->class]; evict->class ++)
		evict->quota -= evict->classes[evict->class];
	return evict->count;
}

bool evict_takes(struct evict *evict, int64_t weight)
{
	size_t class = class_of(weight);

	if (class != evict->class || !evict->quota)
		return class < evict->class;
	evict->quota--;
	return true;
}
