/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The slow path: routines that parse and count any frame. A GSO or GRO packet is counted as the segments that it is on
 * the wire. Part of routines.bpf.c. */
#pragma once

/* A call costs about as much as counting a packet, where returns are protected against speculation. So the parser is
 * inlined, and the usual frame makes no call but that of count_packet. */
ROUTINE int count_xdp(struct xdp_md *xdp, struct slow_frame *frame, __u32 length)
{
	if (!frame)
		return 0;
	frame->packet.has_ts = true;
	frame->packet.weight = 1;
	frame->packet.len = frame->cursor.end = length;
	frame->packet.iface = xdp->ingress_ifindex;
	parse_headers((struct frame_source){ .xdp = xdp, .at_xdp = true }, LINK_ETHERNET, &frame->packet,
		      &frame->cursor);
	return count_packet(frame);
}

static __always_inline void parse_skb(struct __sk_buff *skb, __u32 link, struct packet *packet,
				      struct header_cursor *cursor)
{
	parse_headers((struct frame_source){ .skb = skb }, link == LINK_ETHERNET ? LINK_ETHERNET : LINK_IP, packet,
		      cursor);
}

/* A routine, so that the verifier does not track the packet and the cursor: see struct slow_frame. */
ROUTINE int parse_inner(struct __sk_buff *skb, __u32 link, struct packet *packet, struct header_cursor *cursor)
{
	if (packet && cursor)
		parse_skb(skb, link, packet, cursor);
	return 0;
}

/* The offset of the payload, if a TCP or UDP packet starts at `offset` and fills the rest of the buffer; else 0. */
ROUTINE int inner_payload(struct __sk_buff *skb, __u32 offset, __u32 link)
{
	struct packet inner = { .len = skb->len };
	struct header_cursor cursor = { .offset = offset, .end = skb->len };

	parse_inner(skb, link, &inner, &cursor);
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
	PARSE_COPY(copy, UDP + 4);
	const __u8 *header;

	if (!cursor || !(header = parse_peek((struct frame_source){ .skb = skb }, cursor, copy, sizeof copy)))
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

static __always_inline bool is_jumbogram(struct __sk_buff *skb, const struct header_cursor *cursor)
{
	PARSE_COPY(copy, 8);
	const __u8 *ipv6 = parse_bytes((struct frame_source){ .skb = skb }, cursor->network, copy, sizeof copy);

	return ipv6 && !parse_16(ipv6 + 4) && ipv6[6] == PROTO_HOP_BY_HOP;
}

/* Counts a GSO or GRO packet as the frames that it is on the wire. The last frame may be shorter, only the first
 * carries CWR, and only the last FIN and PSH. A non-zero `mtu` means that the kernel gave no segment size, and the
 * segments are then assumed to fill the MTU. */
static __always_inline int count_segments(struct __sk_buff *skb, struct slow_frame *frame, __u32 mtu)
{
	enum { FIN = 0x01, PSH = 0x08, CWR = 0x80, JUMBO_HEADER = 8 };
	struct packet *packet = &frame->packet;
	const struct header_cursor *cursor = &frame->cursor;
	__u32 headers = packet->proto == PROTO_TCP ? 0 : tunnel_payload(skb, cursor, packet->proto);

	if (!headers)
		headers = cursor->offset + cursor->transport_length;
	if (headers >= skb->len)
		return count_packet(frame);

	__u32 payload = skb->len - headers, flags = packet->tcp_flags;
	__u32 size = mtu ? mtu - (headers - cursor->network) : skb->gso_size;
	__u32 segments = skb->gso_segs > (mtu ? 1 : 0) ? skb->gso_segs : (payload + size - 1) / size;
	/* A stripped VLAN tag's bytes, or negative for a tunnel's outer headers. */
	__u32 stripped = packet->len - skb->len;

	if (segments < 2 || segments > WEIGHT_LIMIT)
		return count_packet(frame);
	/* SCTP and hardware receive offload give a count but no usable size. Dividing evenly keeps the totals right. */
	if ((__u64)(segments - 1) * size >= payload || (__u64)segments * size < payload)
		size = payload / segments;
	/* BIG TCP's hop-by-hop header never reaches the wire. */
	if (packet->ipv6 && is_jumbogram(skb, cursor))
		headers -= JUMBO_HEADER;

	packet->siblings = segments - 1;
	packet->len = headers + stripped + size;
	packet->ip_len = headers - cursor->network + size;
	payload -= (segments - 1) * size;
	packet->tcp_flags = flags & ~(FIN | PSH);
	if (flags & CWR && segments > 2) {
		count_packet(frame);
		packet->tcp_flags &= ~CWR;
		segments--;
	}
	packet->weight = segments - 1;
	frame->last = (struct last_segment){ .len = headers + stripped + payload,
					     .ip_len = headers - cursor->network + payload,
					     .tcp_flags = flags & ~CWR };
	return count_packet(frame);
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

ROUTINE int count_skb(struct __sk_buff *skb, struct slow_frame *frame, __u32 link, struct time_span *coalesced)
{
	if (!frame || !coalesced)
		return 0;

	struct packet *packet = &frame->packet;
	int network = link == LINK_TUNNEL ? network_offset(skb) : 0;

	frame->cursor.end = skb->len;
	frame->cursor.offset = network < 0 ? skb->len : network;
	packet->has_ts = true;
	packet->weight = 1;
	packet->len = skb->len - (network < 0 ? 0 : network);
	packet->iface = skb->ifindex;
	if (skb->vlan_present) {
		packet->vlan = skb->vlan_tci & 0xfff;
		packet->has_vlan = true;
	}
	parse_skb(skb, link, packet, &frame->cursor);
	if (skb->vlan_present)
		packet->len += VLAN_TAG_SIZE;

	__u32 mtu = skb->gso_size ? 0 : coalesced_mtu(skb, packet);

	if (!mtu && (!skb->gso_size || !packet->has_proto))
		return count_packet(frame);
	/* The span starts before the segments are counted and ends after, so that it covers the time of every one. */
	if (mtu && !coalesced->first)
		coalesced->first = coalesced->last = bpf_ktime_get_boot_ns();
	count_segments(skb, frame, mtu);
	if (mtu)
		coalesced->last = bpf_ktime_get_boot_ns();
	return 0;
}
