/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* One parsed frame: the input of a scan, in the kernel and for capture files alike. */
#pragma once

#include <linux/types.h>

/* The link type: which header a frame starts with. */
enum link {
	LINK_ETHERNET,
	LINK_IP,       /* IPv4 or IPv6, according to the version field */
	LINK_LOOPBACK, /* BSD loopback: a 4-byte address family in either byte order */
	LINK_SLL,
	LINK_SLL2,
	LINK_TUNNEL, /* only at tc: IP, after outer headers that a GRE or IPsec device may have left in front of it */
};

enum direction { DIRECTION_UNKNOWN, DIRECTION_IN, DIRECTION_OUT };

/* Numbers are in host order, addresses as on the wire. A field that the frame lacks is zero, and so is its flag. */
struct packet {
	__u64 ts; /* ns since the epoch */
	__u64 src_mac, dst_mac;
	__u32 src_ip[4], dst_ip[4]; /* IPv4 takes the first word */
	__u32 len, ip_len;
	__u32 iface;    /* the kernel's index, or a capture's; 0 if unknown */
	__u32 weight;   /* the number of identical frames that this stands for */
	__u32 siblings; /* the number of other segments in its GSO packet, which are sampled together with it */
	__u16 ether_type, vlan, src_port, dst_port, tcp_flags;
	__u8 direction, proto, ttl, dscp, fragment, icmp_type, icmp_code, ipv6;
	__u8 has_ts, has_src_mac, has_dst_mac, has_ether_type, has_vlan, has_ip, has_proto, has_ports, has_tcp_flags,
		has_icmp;
};
