#include "cql/exec/memory/evict.h"

/* Four classes for each doubling. */
static size_t class_of(int64_t weight)
{
	int magnitude = 63 - __builtin_clzll((uint64_t)weight | 4);

	return 4 * (size_t)(magnitude - 2) + (size_t)(weight >> (magnitude - 2));
}

void cull_count(struct cull *cull, int64_t weight)
{
	cull->classes[class_of(weight)]++;
	cull->count++;
}

bool cull_decide(struct cull *cull)
{
	for (cull->quota = (cull->count + 1) / 2; cull->quota > cull->classes[cull->class]; cull->class ++)
		cull->quota -= cull->classes[cull->class];
	return cull->count;
}

bool cull_takes(struct cull *cull, int64_t weight)
{
	size_t class = class_of(weight);

	if (class != cull->class || !cull->quota)
		return class < cull->class;
	cull->quota--;
	return true;
}
