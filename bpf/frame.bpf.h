/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The slow path: routines that parse and count any frame. A GSO or GRO packet is counted as the segments that it is on
 * the wire. Part of routines.bpf.c. */
#pragma once

/* Defines each stage of the parser as a global function for one type of context, and NAME_parse, which runs them
 * all. */
#define PARSER_STAGES(name, context_type, ...)                                                                         \
	ROUTINE int name##_link(struct context_type *context, struct packet *packet, struct header_cursor *cursor,     \
				__u32 link)                                                                            \
	{                                                                                                              \
		if (packet && cursor)                                                                                  \
			parse_link((struct frame_source){ __VA_ARGS__ }, link == LINK_IP ? LINK_IP : LINK_ETHERNET,    \
				   packet, cursor);                                                                    \
		return 0;                                                                                              \
	}                                                                                                              \
	ROUTINE int name##_shims(struct context_type *context, struct header_cursor *cursor)                           \
	{                                                                                                              \
		if (cursor)                                                                                            \
			parse_shims((struct frame_source){ __VA_ARGS__ }, cursor);                                     \
		return 0;                                                                                              \
	}                                                                                                              \
	ROUTINE int name##_network(struct context_type *context, struct packet *packet, struct header_cursor *cursor)  \
	{                                                                                                              \
		if (packet && cursor)                                                                                  \
			parse_network((struct frame_source){ __VA_ARGS__ }, packet, cursor);                           \
		return 0;                                                                                              \
	}                                                                                                              \
	static __always_inline void name##_parse(struct context_type *context, struct packet *packet,                  \
						 struct header_cursor *cursor, __u32 link)                             \
	{                                                                                                              \
		name##_link(context, packet, cursor, link);                                                            \
		if (parse_has_shim(cursor))                                                                            \
			name##_shims(context, cursor);                                                                 \
		name##_network(context, packet, cursor);                                                               \
		parse_transport((struct frame_source){ __VA_ARGS__ }, packet, cursor);                                 \
	}

PARSER_STAGES(xdp, xdp_md, .xdp = context, .at_xdp = true)
PARSER_STAGES(skb, __sk_buff, .skb = context)

ROUTINE int count_xdp(struct xdp_md *xdp, __u64 stripe)
{
	struct packet packet = { .has_ts = true, .direction = DIRECTION_IN, .weight = 1 };
	struct header_cursor cursor = { .end = bpf_xdp_get_buff_len(xdp) };

	packet.len = cursor.end;
	packet.iface = xdp->ingress_ifindex;
	xdp_parse(xdp, &packet, &cursor, LINK_ETHERNET);
	return count_packet(&packet, stripe);
}

/* The offset of the payload, if a TCP or UDP packet starts at `offset` and fills the rest of the buffer; else 0. */
ROUTINE int inner_payload(struct __sk_buff *skb, __u32 offset, __u32 link)
{
	struct packet inner = { .len = skb->len };
	struct header_cursor cursor = { .offset = offset, .end = skb->len };

	skb_parse(skb, &inner, &cursor, link);
	if (!cursor.transport_length || cursor.network + inner.ip_len != skb->len)
		return 0;
	return (int)(cursor.offset + cursor.transport_length);
}

/* The offset of the inner payload of a tunnelled GSO packet, whose every segment repeats the inner headers; else 0. BPF
 * is not told that a buffer is tunnelled, and tunnels use any port, so the test is for an inner packet that is exactly
 * as long as the rest of the buffer. */
ROUTINE int tunnel_payload(struct __sk_buff *skb, const struct header_cursor *cursor, __u32 proto)
{
	enum { UDP = 8, VXLAN_HAS_ID = 0x08, VXLAN_HAS_NEXT = 0x04, VXLAN_NEXT_ETHERNET = 3 };
	__u8 header[UDP + 4];

	if (!cursor || !parse_peek((struct frame_source){ .skb = skb }, cursor, header, sizeof header))
		return 0;

	__u32 offset = cursor->offset, type = parse_16(header + UDP + 2);

	if (proto == PROTO_IPIP || proto == PROTO_IPV6)
		return inner_payload(skb, offset, LINK_IP);
	if (proto == PROTO_GRE) {
		/* A checksum, a key and a sequence number each add four bytes. */
		offset += 4 * (1 + (header[0] >> 7) + (header[0] >> 5 & 1) + (header[0] >> 4 & 1));
		return inner_payload(skb, offset, parse_16(header + 2) == ETH_P_TEB ? LINK_ETHERNET : LINK_IP);
	}
	if (proto != PROTO_UDP)
		return 0;
	offset += UDP + 8;
	if (!(header[UDP] >> 6) && (type == ETH_P_TEB || type == ETH_P_IP || type == ETH_P_IPV6)) /* Geneve */
		return inner_payload(skb, offset + 4 * header[UDP], type == ETH_P_TEB ? LINK_ETHERNET : LINK_IP);
	if (header[UDP] & VXLAN_HAS_ID) {
		bool bare = header[UDP] & VXLAN_HAS_NEXT && header[UDP + 3] != VXLAN_NEXT_ETHERNET;

		return inner_payload(skb, offset, bare ? LINK_IP : LINK_ETHERNET);
	}
	return inner_payload(skb, offset - 8, LINK_IP); /* IP directly in UDP */
}

/* Counts a GSO or GRO packet as the frames that it is on the wire. The last frame may be shorter, only the first
 * carries CWR, and only the last FIN and PSH. A non-zero `mtu` means that the kernel gave no segment size, and the
 * segments are then assumed to fill the MTU. */
ROUTINE int count_segments(struct __sk_buff *skb, struct packet *packet, const struct header_cursor *cursor,
			   __u64 stripe, __u32 mtu)
{
	enum { FIN = 0x01, PSH = 0x08, CWR = 0x80, JUMBO_HEADER = 8 };
	__u8 ipv6[8];

	if (!packet || !cursor)
		return 0;

	__u32 headers = tunnel_payload(skb, cursor, packet->proto);

	if (!headers)
		headers = cursor->offset + cursor->transport_length;
	if (headers >= skb->len)
		return count_packet(packet, stripe);

	__u32 payload = skb->len - headers, flags = packet->tcp_flags;
	__u32 size = mtu ? mtu - (headers - cursor->network) : skb->gso_size;
	__u32 segments = skb->gso_segs > (mtu ? 1 : 0) ? skb->gso_segs : (payload + size - 1) / size;
	/* A stripped VLAN tag's bytes, or negative for a tunnel's outer headers. */
	__u32 stripped = packet->len - skb->len;

	if (segments < 2 || segments > WEIGHT_LIMIT)
		return count_packet(packet, stripe);
	/* SCTP and hardware receive offload give a count but no usable size. Dividing evenly keeps the totals right. */
	if ((__u64)(segments - 1) * size >= payload || (__u64)segments * size < payload)
		size = payload / segments;
	/* BIG TCP's hop-by-hop header never reaches the wire. */
	if (packet->ipv6 && !bpf_skb_load_bytes(skb, cursor->network, ipv6, sizeof ipv6) && !parse_16(ipv6 + 4) &&
	    ipv6[6] == PROTO_HOP_BY_HOP)
		headers -= JUMBO_HEADER;

	packet->siblings = segments - 1;
	packet->len = headers + stripped + size;
	packet->ip_len = headers - cursor->network + size;
	payload -= (segments - 1) * size;
	if (flags & CWR) {
		packet->tcp_flags = flags & ~(FIN | PSH);
		count_packet(packet, stripe);
		flags &= ~CWR;
		segments--;
	}
	if (segments > 1) {
		packet->tcp_flags = flags & ~(FIN | PSH);
		packet->weight = segments - 1;
		count_packet(packet, stripe);
	}
	packet->len = headers + stripped + payload;
	packet->ip_len = headers - cursor->network + payload;
	packet->tcp_flags = flags;
	packet->weight = 1;
	return count_packet(packet, stripe);
}

/* Some NICs (hv_netvsc, atlantic, bnxt with LRO) merge received TCP segments and give no segment size. The only sign is
 * a packet longer than the MTU. Returns the MTU for such a packet, else 0. Many NICs accept frames of up to 1,500 bytes
 * whatever their MTU, so those never count as merged. */
static __always_inline __u32 coalesced_mtu(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 mtu = 0;

	if (packet->len <= ETH_FRAME_LEN || packet->ip_len <= ETH_DATA_LEN ||
	    (packet->tcp_flags & ~COALESCED_MAY_HAVE) != COALESCED_HAS || packet->direction != DIRECTION_IN)
		return 0;
	bpf_check_mtu(skb, 0, &mtu, 0, 0);
	return packet->ip_len > mtu ? mtu : 0;
}

/* The offset of the IP header on a LINK_TUNNEL, or -1 if there is none. BPF can read relative to that header but is not
 * told its offset, so this searches for its first 8 bytes. They include its length, so no outer header matches. */
ROUTINE int network_offset(struct __sk_buff *skb)
{
	enum { OUTER_HEADERS_LIMIT = 256 };
	__u64 header, bytes;

	if ((skb->protocol != bpf_htons(ETH_P_IP) && skb->protocol != bpf_htons(ETH_P_IPV6)) ||
	    bpf_skb_load_bytes_relative(skb, 0, &header, sizeof header, BPF_HDR_START_NET))
		return -1;
	for (int offset = 0; offset <= OUTER_HEADERS_LIMIT; offset += 2)
		if (!bpf_skb_load_bytes(skb, offset, &bytes, sizeof bytes) && bytes == header)
			return offset;
	return -1;
}

ROUTINE int count_skb(struct __sk_buff *skb, __u64 stripe, __u32 link, __u32 direction, struct time_span *coalesced)
{
	struct packet packet = { .has_ts = true, .direction = direction, .weight = 1 };
	struct header_cursor cursor = { .end = skb->len };
	int network = link == LINK_TUNNEL ? network_offset(skb) : 0;

	cursor.offset = network < 0 ? cursor.end : network;
	packet.len = cursor.end - (network < 0 ? 0 : network);
	packet.iface = skb->ifindex;
	if (skb->vlan_present) {
		packet.vlan = skb->vlan_tci & 0xfff;
		packet.has_vlan = true;
	}
	skb_parse(skb, &packet, &cursor, link == LINK_TUNNEL ? LINK_IP : link);
	if (skb->vlan_present)
		packet.len += 4;

	__u32 mtu = skb->gso_size ? 0 : coalesced_mtu(skb, &packet);

	if (!mtu || !coalesced)
		return skb->gso_size && packet.has_proto ? count_segments(skb, &packet, &cursor, stripe, 0)
							 : count_packet(&packet, stripe);
	/* The span starts before the segments are counted and ends after, so that it covers the time of every one. */
	if (!coalesced->first)
		coalesced->first = coalesced->last = bpf_ktime_get_boot_ns();
	count_segments(skb, &packet, &cursor, stripe, mtu);
	coalesced->last = bpf_ktime_get_boot_ns();
	return 0;
}
