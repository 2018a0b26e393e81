/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The packet parser, compiled both to BPF and natively.
 *
 * Its stages share nothing but the packet and a cursor. In the kernel both are in memory that the verifier does not
 * track, so it checks each stage's loop on its own, and not every combination of them. */
#pragma once

#include <linux/if_ether.h>
#include <stdbool.h>

#include "bpf/packet.h"

#define PARSER static inline __attribute__((always_inline))
#define USUALLY(condition) __builtin_expect(!!(condition), true)

enum { VLAN_TAG_SIZE = 4, VLAN_TAG_LIMIT = 8, MPLS_LABEL_LIMIT = 16, EXTENSION_LIMIT = 16 };

enum {
	PROTO_HOP_BY_HOP = 0,
	PROTO_ICMP = 1,
	PROTO_IPIP = 4,
	PROTO_TCP = 6,
	PROTO_UDP = 17,
	PROTO_IPV6 = 41,
	PROTO_ROUTING = 43,
	PROTO_FRAGMENT = 44,
	PROTO_GRE = 47,
	PROTO_AH = 51,
	PROTO_ICMPV6 = 58,
	PROTO_NOTHING = 59,
	PROTO_DESTINATION = 60,
	PROTO_SCTP = 132,
};

/* Where a frame's bytes are. One member is set. */
struct frame_source {
#ifdef __bpf__
	struct xdp_md *xdp;
	struct __sk_buff *skb;
	bool at_xdp;
#else
	const __u8 *bytes;
#endif
};

struct header_cursor {
	__u32 offset; /* of the next header */
	__u32 end;  /* the limit for reading: the end of the captured bytes, or of the IP packet if that comes first */
	__u32 type; /* the EtherType that stands for the next header, or 0 */
	__u32 network;   /* where the IP header starts */
	__u32 continued; /* non-zero for a fragment other than the first, which has no transport header */
	__u32 transport_length;
};

#ifdef __bpf__
/* The frame's bytes at `offset`, or NULL. They are read in place if the first buffer has them, since a helper call
 * costs more than parsing a header does. Otherwise they are copied to `copy`. */
PARSER const __u8 *parse_bytes(struct frame_source source, __u64 offset, __u8 *copy, __u32 size)
{
	enum { IN_PLACE_LIMIT = 1 << 15 }; /* the verifier wants a bound, of under 64 KiB */

	/* Or else clang bounds one copy of the offset and uses another, which the verifier refuses. */
	asm volatile("" : "+r"(offset));
	if (USUALLY(offset < IN_PLACE_LIMIT)) {
		const __u8 *bytes = (const __u8 *)(long)(source.at_xdp ? source.xdp->data : source.skb->data) + offset;
		const __u8 *end = (const __u8 *)(long)(source.at_xdp ? source.xdp->data_end : source.skb->data_end);

		__builtin_assume(bytes);
		if (USUALLY(bytes + size <= end))
			return bytes;
	}
	return (source.at_xdp ? bpf_xdp_load_bytes(source.xdp, offset, copy, size)
			      : bpf_skb_load_bytes(source.skb, offset, copy, size))
		       ? 0
		       : copy;
}

/* Makes clang read the cursor and the packet from memory again. The verifier tracks what stays in a register, and would
 * check the rest of the parser once for each value. */
#define PARSE_FORGET() asm volatile("" ::: "memory")
/* clang reads a byte at a time unless it is told that a field is aligned. The CPUs that BPF is fast on do not care, but
 * on the stack the verifier does, so each copy is declared with PARSE_COPY. */
#define PARSE_ALIGNED(bytes, alignment) __builtin_assume_aligned(bytes, alignment)
#else
// NOLINTNEXTLINE(readability-non-const-parameter)
PARSER const __u8 *parse_bytes(struct frame_source source, __u64 offset, __u8 *copy, __u32 size)
{
	(void)copy;
	(void)size;
	return source.bytes + offset;
}

#define PARSE_FORGET()
#define PARSE_ALIGNED(bytes, alignment) (bytes)
#endif

#define PARSE_COPY(name, size) __u8 name[size] __attribute__((aligned(8)))

/* The next `size` bytes, or NULL. */
PARSER const __u8 *parse_peek(struct frame_source source, const struct header_cursor *cursor, __u8 *copy, __u32 size)
{
	PARSE_FORGET();
	return USUALLY((__u64)cursor->offset + size <= cursor->end) ? parse_bytes(source, cursor->offset, copy, size)
								    : 0;
}

PARSER __u16 parse_16(const __u8 *bytes)
{
	__be16 number;

	__builtin_memcpy(&number, PARSE_ALIGNED(bytes, 2), sizeof number);
	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? __builtin_bswap16(number) : number;
}

PARSER void parse_address(__u32 *address, const __u8 *bytes, __u64 words)
{
	__builtin_memcpy(address, PARSE_ALIGNED(bytes, 4), 4 * words);
}

PARSER __u64 parse_mac(const __u8 *bytes)
{
	return (__u64)parse_16(bytes) << 32 | (__u64)parse_16(bytes + 2) << 16 | parse_16(bytes + 4);
}

/* Parses the fields that Linux's two cooked headers, SLL and SLL2, share. Returns the `type` for parse_tags. */
PARSER __u32 parse_cooked(struct packet *packet, __u32 protocol, __u32 device, __u32 kind, __u32 address_length,
			  const __u8 *address)
{
	enum { DEVICE_ETHERNET = 1, DEVICE_LOOPBACK = 772, DEVICE_NETLINK = 824, OUTGOING = 4 };

	packet->direction = kind == OUTGOING ? DIRECTION_OUT : DIRECTION_IN;
	if (address_length == ETH_ALEN && (device == DEVICE_ETHERNET || device == DEVICE_LOOPBACK)) {
		packet->src_mac = parse_mac(address);
		packet->has_src_mac = true;
	}
	return protocol >= ETH_P_802_3_MIN || (protocol == ETH_P_802_2 && device != DEVICE_NETLINK) ? protocol : 0;
}

/* Skips VLAN tags and LLC/SNAP headers. `type` is an EtherType, or an 802.3 length, which LLC follows. */
PARSER void parse_tags(struct frame_source source, struct packet *packet, struct header_cursor *cursor, __u32 type)
{
	enum { SAP_IP = 0x06, SAP_SNAP = 0xaa, UNNUMBERED = 3, OUI_BRIDGE_TUNNEL = 0xf8 };
	PARSE_COPY(copy, 8);
	const __u8 *header;

	for (int passed = 0; type; passed++) {
		bool tag = type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1;

		if (USUALLY(!tag && type >= ETH_P_802_3_MIN)) {
			packet->ether_type = cursor->type = type;
			packet->has_ether_type = true;
			return;
		}
		if (passed == VLAN_TAG_LIMIT || !(header = parse_peek(source, cursor, copy, 4)))
			return;
		if (tag) {
			if (!packet->has_vlan)
				packet->vlan = parse_16(header) & 0xfff;
			packet->has_vlan = true;
			type = parse_16(header + 2);
			cursor->offset += VLAN_TAG_SIZE;
			continue;
		}
		if (type > ETH_DATA_LEN || header[2] != UNNUMBERED)
			return;
		if (header[0] == SAP_IP) {
			cursor->type = ETH_P_IP;
			cursor->offset += 3;
			return;
		}
		if (header[0] != SAP_SNAP || header[1] != SAP_SNAP || !(header = parse_peek(source, cursor, copy, 8)) ||
		    header[3] || header[4] || (header[5] && header[5] != OUI_BRIDGE_TUNNEL))
			return;
		type = parse_16(header + 6);
		if (type < ETH_P_802_3_MIN)
			return;
		cursor->offset += 8;
	}
}

/* BSD systems agree on IPv4's address family, and have three for IPv6. */
PARSER __u32 parse_family(const __u8 *bytes)
{
	__u32 family = bytes[1] || bytes[2] || (bytes[0] && bytes[3]) ? 0 : bytes[0] | bytes[3];

	return family == 2 ? ETH_P_IP : family == 24 || family == 28 || family == 30 ? ETH_P_IPV6 : 0;
}

/* The first stage: the link header. The packet must be zeroed except for what its source supplies, and the cursor
 * except for `offset` and `end`. */
PARSER void parse_link(struct frame_source source, enum link link, struct packet *packet, struct header_cursor *cursor)
{
	PARSE_COPY(copy, 20);
	const __u8 *header;
	__u32 type = 0;

	if (USUALLY(link == LINK_ETHERNET) && (header = parse_peek(source, cursor, copy, ETH_HLEN))) {
		packet->dst_mac = parse_mac(header);
		packet->src_mac = parse_mac(header + ETH_ALEN);
		packet->has_dst_mac = packet->has_src_mac = true;
		type = parse_16(header + 12);
		cursor->offset += ETH_HLEN;
	} else if (link == LINK_IP) {
		cursor->type = ETH_P_IP;
	} else if (link == LINK_LOOPBACK && (header = parse_peek(source, cursor, copy, 4))) {
		cursor->type = parse_family(header);
		cursor->offset += 4;
	} else if (link == LINK_SLL && (header = parse_peek(source, cursor, copy, 16))) {
		type = parse_cooked(packet, parse_16(header + 14), parse_16(header + 2), parse_16(header),
				    parse_16(header + 4), header + 6);
		cursor->offset += 16;
	} else if (link == LINK_SLL2 && (header = parse_peek(source, cursor, copy, 20))) {
		type = parse_cooked(packet, parse_16(header), parse_16(header + 8), header[10], header[11],
				    header + 12);
		cursor->offset += 20;
	}
	parse_tags(source, packet, cursor, type);
}

PARSER void parse_pppoe(struct frame_source source, struct header_cursor *cursor)
{
	enum { PPP_IP = 0x21, PPP_IPV6 = 0x57, PPP_MPLS = 0x281, PPP_MPLS_MULTICAST = 0x283 };
	PARSE_COPY(copy, 8);
	const __u8 *header;

	cursor->type = 0;
	if (!(header = parse_peek(source, cursor, copy, 8)))
		return;

	bool compressed = header[6] & 1;
	__u32 protocol = compressed ? header[6] : parse_16(header + 6);

	cursor->offset += compressed ? 7 : 8;
	if (protocol == PPP_IP)
		cursor->type = ETH_P_IP;
	else if (protocol == PPP_IPV6)
		cursor->type = ETH_P_IPV6;
	else if (protocol == PPP_MPLS || protocol == PPP_MPLS_MULTICAST)
		cursor->type = ETH_P_MPLS_UC;
}

PARSER bool parse_has_shim(const struct header_cursor *cursor)
{
	return cursor->type == ETH_P_PPP_SES || cursor->type == ETH_P_MPLS_UC || cursor->type == ETH_P_MPLS_MC;
}

/* The second stage: PPPoE and MPLS. */
PARSER void parse_shims(struct frame_source source, struct header_cursor *cursor)
{
	PARSE_COPY(copy, 4);
	const __u8 *label;

	if (USUALLY(!parse_has_shim(cursor)))
		return;
	if (cursor->type == ETH_P_PPP_SES)
		parse_pppoe(source, cursor);
	if (!parse_has_shim(cursor))
		return;
	cursor->type = 0;
	for (int passed = 0; passed < MPLS_LABEL_LIMIT && (label = parse_peek(source, cursor, copy, 4)); passed++) {
		cursor->offset += 4;
		if (label[2] & 1) {
			cursor->type = ETH_P_IP; /* MPLS does not name its payload; the IP version decides */
			return;
		}
	}
}

/* A length of 0 comes from segmentation offload, and means the rest of the frame. */
PARSER void parse_ip_length(struct packet *packet, struct header_cursor *cursor, __u32 length)
{
	packet->has_ip = true;
	cursor->network = cursor->offset;
	if (!length)
		length = (packet->len > cursor->end ? packet->len : cursor->end) - cursor->offset;
	packet->ip_len = length;
	if (length < cursor->end - cursor->offset)
		cursor->end = cursor->offset + length;
}

PARSER void parse_ipv4(const __u8 *header, struct packet *packet, struct header_cursor *cursor)
{
	__u32 header_length = (header[0] & 15) * 4U, length = parse_16(header + 2);

	if (header_length < 20 || (length && length < header_length))
		return;
	parse_ip_length(packet, cursor, length);
	packet->dscp = header[1] >> 2;
	packet->fragment = (parse_16(header + 6) & 0x3fff) != 0;
	cursor->continued = parse_16(header + 6) & 0x1fff;
	packet->ttl = header[8];
	packet->proto = header[9];
	packet->has_proto = true;
	parse_address(packet->src_ip, header + 12, 1);
	parse_address(packet->dst_ip, header + 16, 1);
	cursor->offset += header_length;
}

PARSER bool parse_is_extension(__u32 next)
{
	return next == PROTO_HOP_BY_HOP || next == PROTO_ROUTING || next == PROTO_FRAGMENT || next == PROTO_AH ||
	       next == PROTO_DESTINATION;
}

PARSER void parse_ipv6(struct frame_source source, const __u8 *header, struct packet *packet,
		       struct header_cursor *cursor)
{
	__u32 payload = parse_16(header + 4), next = header[6];
	PARSE_COPY(copy, 8);
	const __u8 *extension;

	parse_ip_length(packet, cursor, payload || next == PROTO_NOTHING ? payload + 40 : 0);
	packet->ipv6 = true;
	packet->dscp = parse_16(header) >> 6 & 63;
	packet->ttl = header[7];
	parse_address(packet->src_ip, header + 8, 4);
	parse_address(packet->dst_ip, header + 24, 4);
	cursor->offset += 40;
	for (int passed = 0; parse_is_extension(next); passed++) {
		if (passed == EXTENSION_LIMIT || !(extension = parse_peek(source, cursor, copy, 8)))
			return;
		if (next == PROTO_FRAGMENT) {
			packet->fragment |= (parse_16(extension + 2) & 0xfff9) != 0;
			cursor->continued = parse_16(extension + 2) & 0xfff8;
		}
		cursor->offset += next == PROTO_FRAGMENT ? 8
				  : next == PROTO_AH     ? (extension[1] + 2U) * 4
							 : (extension[1] + 1U) * 8;
		next = extension[0];
		if (cursor->continued)
			break;
	}
	packet->proto = next;
	packet->has_proto = true;
}

/* The third stage: IP. As in tshark, the EtherType of IPv4 may carry either version, and that of IPv6 only IPv6. */
PARSER void parse_network(struct frame_source source, struct packet *packet, struct header_cursor *cursor)
{
	PARSE_COPY(copy, 40);
	const __u8 *header;

	if ((cursor->type != ETH_P_IP && cursor->type != ETH_P_IPV6) ||
	    !(header = parse_peek(source, cursor, copy, 20)))
		return;
	if (header[0] >> 4 == 4 && cursor->type == ETH_P_IP)
		parse_ipv4(header, packet, cursor);
	else if (header[0] >> 4 == 6 && (header = parse_peek(source, cursor, copy, 40)))
		parse_ipv6(source, header, packet, cursor);
}

PARSER bool parse_is_icmp(__u32 proto)
{
	return proto == PROTO_ICMP || proto == PROTO_ICMPV6;
}

PARSER bool parse_has_ports(__u32 proto)
{
	return proto == PROTO_UDP || proto == PROTO_TCP || proto == PROTO_SCTP;
}

/* The last stage. It leaves the cursor at the transport header. */
PARSER void parse_transport(struct frame_source source, struct packet *packet, struct header_cursor *cursor)
{
	__u32 proto = packet->proto;
	PARSE_COPY(copy, 14);
	const __u8 *header;

	if (!packet->has_proto || cursor->continued)
		return;
	if (parse_is_icmp(proto) && (header = parse_peek(source, cursor, copy, 2))) {
		packet->icmp_type = header[0];
		packet->icmp_code = header[1];
		packet->has_icmp = true;
		return;
	}
	if (proto == PROTO_TCP && (header = parse_peek(source, cursor, copy, 14))) {
		if (header[12] >> 4 >= 5) {
			packet->tcp_flags = parse_16(header + 12) & 0xfff;
			packet->has_tcp_flags = true;
			cursor->transport_length = (header[12] >> 4) * 4U;
		}
	} else if (parse_has_ports(proto) && (header = parse_peek(source, cursor, copy, 4))) {
		cursor->transport_length = proto == PROTO_UDP ? 8 : proto == PROTO_SCTP ? 12 : 0;
	} else {
		return;
	}
	packet->src_port = parse_16(header);
	packet->dst_port = parse_16(header + 2);
	packet->has_ports = true;
}

/* Runs all the stages. The packet and the cursor must be as for parse_link. */
PARSER void parse_headers(struct frame_source source, enum link link, struct packet *packet,
			  struct header_cursor *cursor)
{
	parse_link(source, link, packet, cursor);
	PARSE_FORGET();
	parse_shims(source, cursor);
	PARSE_FORGET();
	parse_network(source, packet, cursor);
	PARSE_FORGET();
	parse_transport(source, packet, cursor);
	PARSE_FORGET();
}

#ifndef __bpf__
/* Parses a frame in memory. The packet must be zeroed except for `len` and whatever else its source supplies. */
PARSER void parse_frame(const __u8 *bytes, __u32 captured, enum link link, struct packet *packet)
{
	parse_headers((struct frame_source){ .bytes = bytes }, link, packet,
		      &(struct header_cursor){ .end = captured });
}
#endif
