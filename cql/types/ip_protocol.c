#include "cql/types/ip_protocol.h"

#include <string.h>

/* IANA's numbers. Every name is one that a query can spell without quotes. `ip` and `ipv6` are left out: whoever types
 * `WHERE ipv6` means the packet's version, not a tunnel's protocol 41. */
const struct protocol protocols[] = {
	{ "hopopt", 0 }, { "icmp", 1 },   { "igmp", 2 },     { "ipip", 4 },      { "tcp", 6 },
	{ "egp", 8 },    { "udp", 17 },   { "dccp", 33 },    { "rsvp", 46 },     { "gre", 47 },
	{ "esp", 50 },   { "ah", 51 },    { "icmpv6", 58 },  { "icmp6", 58 },    { "ipv6_icmp", 58 },
	{ "eigrp", 88 }, { "ospf", 89 },  { "etherip", 97 }, { "pim", 103 },     { "ipcomp", 108 },
	{ "vrrp", 112 }, { "l2tp", 115 }, { "sctp", 132 },   { "udplite", 136 }, { NULL, 0 },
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
