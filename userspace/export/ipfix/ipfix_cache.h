/* Merges a flow's windows into records. What it hands on depends only on what it was given, never on a clock or on its
 * hash, so the same windows rebuild the same cache. */
#pragma once

#include "userspace/export/ipfix/ipfix_flow.h"

struct ipfix_limits {
	int64_t active, idle; /* ns */
	uint32_t flows;
};

struct ipfix_cache;

struct ipfix_cache *ipfix_cache_open(struct ipfix_limits limits, struct ipfix_receiver *receiver, struct error *error);
/* Takes NULL too. */
void ipfix_cache_close(struct ipfix_cache *cache);

/* One window's part of a flow. `end` is the window's, and never falls. */
bool ipfix_cache_add(struct ipfix_cache *cache, const struct ipfix_flow *part, int64_t end, struct error *error);
/* Hands on the flows that have timed out, given that every window up to `now` has been added. */
bool ipfix_cache_expire(struct ipfix_cache *cache, int64_t now, struct error *error);
/* Hands on all. */
bool ipfix_cache_empty(struct ipfix_cache *cache, struct error *error);
bool ipfix_cache_is_empty(const struct ipfix_cache *cache);
