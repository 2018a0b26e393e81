/* The stable id of each member of struct packet that a term can read.
 *
 * A term's hash takes in the ids of its fields, and pinned kernel tables are recognised by those hashes, also by a
 * later version of the daemon. So an id never changes and is never used again, wherever its member lies in the struct.
 * A new member takes any id above the last. One that is read a word at a time, as an address is, takes an id for each
 * of its bytes. */
#pragma once

#include <stddef.h>

#include "bpf/packet.h"

/* clang-format off */
#define FIELD_IDS(X) \
	X(ts, 0) \
	X(src_mac, 8) \
	X(dst_mac, 16) \
	X(src_ip, 24) \
	X(dst_ip, 40) \
	X(len, 56) \
	X(ip_len, 60) \
	X(iface, 64) \
	X(weight, 68) \
	X(siblings, 72) \
	X(ether_type, 76) \
	X(vlan, 78) \
	X(src_port, 80) \
	X(dst_port, 82) \
	X(tcp_flags, 84) \
	X(direction, 86) \
	X(proto, 87) \
	X(ttl, 88) \
	X(dscp, 89) \
	X(fragment, 90) \
	X(icmp_type, 91) \
	X(icmp_code, 92) \
	X(ipv6, 93) \
	X(has_ts, 94) \
	X(has_src_mac, 95) \
	X(has_dst_mac, 96) \
	X(has_ether_type, 97) \
	X(has_vlan, 98) \
	X(has_ip, 99) \
	X(has_proto, 100) \
	X(has_ports, 101) \
	X(has_tcp_flags, 102) \
	X(has_icmp, 103)
/* clang-format on */

/* Only a member with an id has one of these, so no term can read one that lacks it. */
#define FIELD_OFFSET(member, id) FIELD_OFFSET_##member = offsetof(struct packet, member),
enum { FIELD_IDS(FIELD_OFFSET) };
