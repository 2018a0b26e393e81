#include "cql/types/ip_protocol.h"

#include <string.h>

/* IANA's numbers. Every name is one that a query can spell without quotes. `ip` and `ipv6` are left out: whoever types
 * `WHERE ipv6` means the packet's version, not a tunnel's protocol 41. */
const struct protocol protocols[] = {
	{ .name = "hopopt", .number = 0 },  { .name = "icmp", .number = 1 },     { .name = "igmp", .number = 2 },
	{ .name = "ipip", .number = 4 },    { .name = "tcp", .number = 6 },      { .name = "egp", .number = 8 },
	{ .name = "udp", .number = 17 },    { .name = "dccp", .number = 33 },    { .name = "rsvp", .number = 46 },
	{ .name = "gre", .number = 47 },    { .name = "esp", .number = 50 },     { .name = "ah", .number = 51 },
	{ .name = "icmpv6", .number = 58 }, { .name = "icmp6", .number = 58 },   { .name = "ipv6_icmp", .number = 58 },
	{ .name = "eigrp", .number = 88 },  { .name = "ospf", .number = 89 },    { .name = "etherip", .number = 97 },
	{ .name = "pim", .number = 103 },   { .name = "ipcomp", .number = 108 }, { .name = "vrrp", .number = 112 },
	{ .name = "l2tp", .number = 115 },  { .name = "sctp", .number = 132 },   { .name = "udplite", .number = 136 },
	{ .name = NULL, .number = 0 },
};

int protocol_number(const char *name, size_t length)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++)
		if (strlen(protocol->name) == length && !strncasecmp(protocol->name, name, length))
			return protocol->number;
	return -1;
}

const char *protocol_name(int64_t number)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++)
		if (protocol->number == number)
			return protocol->name;
	return NULL;
}
