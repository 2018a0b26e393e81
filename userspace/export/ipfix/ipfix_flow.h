/* One flow record, on its way from a query's rows to a collector. */
#pragma once

#include "cql/types/error.h"

/* It is hashed and compared as bytes, so it has no padding. Fields that a flow lacks are zero. */
struct ipfix_key {
	uint8_t source[16], destination[16]; /* IPv4 takes the first four */
	uint32_t iface;
	uint16_t source_port, destination_port, vlan;
	uint8_t icmp_type, icmp_code, proto, ipv6, egress, spare;
};

_Static_assert(sizeof(struct ipfix_key) == 48, "a key has no padding");

struct ipfix_flow {
	struct ipfix_key key;
	uint64_t packets, octets;
	int64_t first, last; /* ns since the epoch */
	uint16_t tcp_flags;
	uint8_t dscp;
};

/* The values of flowEndReason. */
enum ipfix_reason { IPFIX_IDLE = 1, IPFIX_ACTIVE = 2, IPFIX_FORCED = 4, IPFIX_NO_ROOM = 5 };

struct ipfix_receiver {
	bool (*take)(struct ipfix_receiver *receiver, const struct ipfix_flow *flow, enum ipfix_reason reason,
		     struct error *error);
};
