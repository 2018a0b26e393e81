#include "userspace/export/ipfix/ipfix_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/secure_random.h"

/* The links are indexes into `entries`. Index 0 ends a hash chain, and is the head of the circular LRU list. */
struct entry {
	struct ipfix_flow flow;
	int64_t seen; /* the end of its last window */
	uint32_t chain, older, newer, bucket;
};

struct ipfix_cache {
	struct ipfix_limits limits;
	struct ipfix_receiver *receiver;
	struct entry *entries; /* those past `used` are untouched, and take no memory */
	uint32_t *buckets;
	uint32_t mask, used, count, vacant;
	uint32_t expected; /* the entry after the one that was last extended, as the list was then; or 0 */
	uint64_t seed;
};

struct ipfix_cache *ipfix_cache_open(struct ipfix_limits limits, struct ipfix_receiver *receiver, struct error *error)
{
	struct ipfix_cache *cache = calloc(1, sizeof *cache);

	if (cache) {
		*cache = (struct ipfix_cache){ .limits = limits, .receiver = receiver };
		while (cache->mask < limits.flows - 1)
			cache->mask = 2 * cache->mask + 1;
		cache->seed = random_u64();
		cache->entries = calloc((size_t)limits.flows + 1, sizeof *cache->entries);
		cache->buckets = calloc((size_t)cache->mask + 1, sizeof *cache->buckets);
	}
	if (cache && cache->entries && cache->buckets)
		return cache;
	ipfix_cache_close(cache);
	error_no_memory(error);
	return NULL;
}

void ipfix_cache_close(struct ipfix_cache *cache)
{
	if (!cache)
		return;
	free(cache->entries);
	free(cache->buckets);
	free(cache);
}

static void lru_remove(struct entry *entries, uint32_t place)
{
	entries[entries[place].older].newer = entries[place].newer;
	entries[entries[place].newer].older = entries[place].older;
}

static void lru_append(struct entry *entries, uint32_t place, int64_t seen)
{
	entries[place].seen = seen;
	entries[place].older = entries[0].older;
	entries[place].newer = 0;
	entries[entries[0].older].newer = place;
	entries[0].older = place;
}

static bool evict_oldest(struct ipfix_cache *cache, enum ipfix_reason reason, struct error *error)
{
	uint32_t place = cache->entries[0].newer;
	struct entry *entry = &cache->entries[place];
	uint32_t *link = &cache->buckets[entry->bucket];

	while (*link != place)
		link = &cache->entries[*link].chain;
	*link = entry->chain;
	lru_remove(cache->entries, place);
	cache->expected = cache->expected == place ? 0 : cache->expected;
	entry->chain = cache->vacant;
	cache->vacant = place;
	cache->count--;
	return cache->receiver->take(cache->receiver, &entry->flow, reason, error);
}

static bool extend(struct ipfix_cache *cache, struct ipfix_flow *flow, const struct ipfix_flow *part,
		   struct error *error)
{
	bool idle = part->first - flow->last >= cache->limits.idle;
	bool full = part->packets > UINT64_MAX - flow->packets || part->octets > UINT64_MAX - flow->octets;

	if (idle || full || part->last - flow->first > cache->limits.active) {
		bool good = cache->receiver->take(cache->receiver, flow, idle ? IPFIX_IDLE : IPFIX_ACTIVE, error);

		*flow = *part;
		return good;
	}
	flow->packets += part->packets;
	flow->octets += part->octets;
	flow->first = MIN(flow->first, part->first);
	flow->last = MAX(flow->last, part->last);
	flow->tcp_flags |= part->tcp_flags;
	flow->dscp = MAX(flow->dscp, part->dscp);
	return true;
}

static bool has_key(const struct entry *entry, const struct ipfix_key *key)
{
	return !memcmp(&entry->flow.key, key, sizeof *key);
}

/* Each window's rows are sorted, so flows come in the order in which they were last seen, and most need no search. */
bool ipfix_cache_add(struct ipfix_cache *cache, const struct ipfix_flow *part, int64_t end, struct error *error)
{
	struct entry *entries = cache->entries;
	uint32_t place = cache->expected, bucket = 0;

	if (!place || !has_key(&entries[place], &part->key)) {
		bucket = (uint32_t)XXH3_64bits_withSeed(&part->key, sizeof part->key, cache->seed) & cache->mask;
		for (place = cache->buckets[bucket]; place && !has_key(&entries[place], &part->key);)
			place = entries[place].chain;
	}
	if (place) {
		cache->expected = entries[place].newer;
		lru_remove(entries, place);
		lru_append(entries, place, end);
		return extend(cache, &entries[place].flow, part, error);
	}
	if (cache->count == cache->limits.flows && !evict_oldest(cache, IPFIX_NO_ROOM, error))
		return false;
	place = cache->vacant ? cache->vacant : ++cache->used;
	cache->vacant = entries[place].chain;
	entries[place] = (struct entry){ .flow = *part, .chain = cache->buckets[bucket], .bucket = bucket };
	cache->buckets[bucket] = place;
	cache->count++;
	lru_append(entries, place, end);
	return true;
}

/* After the shorter of the two timeouts, no later part could be merged into the flow. */
bool ipfix_cache_expire(struct ipfix_cache *cache, int64_t now, struct error *error)
{
	const struct ipfix_limits *limits = &cache->limits;

	while (cache->count && now - cache->entries[cache->entries[0].newer].seen >= MIN(limits->idle, limits->active))
		if (!evict_oldest(cache, limits->idle <= limits->active ? IPFIX_IDLE : IPFIX_ACTIVE, error))
			return false;
	return true;
}

bool ipfix_cache_empty(struct ipfix_cache *cache, struct error *error)
{
	while (cache->count)
		if (!evict_oldest(cache, IPFIX_FORCED, error))
			return false;
	return true;
}

bool ipfix_cache_is_empty(const struct ipfix_cache *cache)
{
	return !cache->count;
}
