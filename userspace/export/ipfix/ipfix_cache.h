/* The flow cache, which merges each flow's rows from successive windows into records. Its output depends only on its
 * input, never on a clock or its hash seed, so replaying the same windows rebuilds the same cache. */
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

/* Adds one window's part of a flow. `end` is the end of the window, and must never decrease. */
bool ipfix_cache_add(struct ipfix_cache *cache, const struct ipfix_flow *part, int64_t end, struct error *error);
/* Passes the flows that have timed out to the receiver. Every window up to `now` must have been added. */
bool ipfix_cache_expire(struct ipfix_cache *cache, int64_t now, struct error *error);
/* Passes every flow to the receiver. */
bool ipfix_cache_empty(struct ipfix_cache *cache, struct error *error);
bool ipfix_cache_is_empty(const struct ipfix_cache *cache);
