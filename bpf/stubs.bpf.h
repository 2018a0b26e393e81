/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The programs that hooks run, which decide whether the generated program sees a frame and what happens to it then; and
 * the device probe. Each is loaded by itself. Part of routines.bpf.c. */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/stubs.h"

/* Both are in assembly, because a C declaration would leave an undefined variable in the BTF, which the kernel refuses.
 */
#define LOAD_STATE(pointer) asm("%0 = pktql_state ll" : "=r"(pointer))
#define TAIL_CALL(context)                                                                                             \
	do {                                                                                                           \
		void *gate;                                                                                            \
		asm("%0 = pktql_gate ll" : "=r"(gate));                                                                \
		bpf_tail_call(context, gate, 0);                                                                       \
	} while (0)

/* A tail call from a function returns to that function's caller. */
ROUTINE int mirror_count(struct xdp_md *xdp)
{
	TAIL_CALL(xdp);
	return 0;
}

/* Userspace keeps moving the time on while it knows that the host does not use the port. If it stops, so does this. */
ROUTINE int mirror_stub(struct xdp_md *xdp)
{
	const struct mirror_state *state;

	mirror_count(xdp);
	LOAD_STATE(state);
	return bpf_ktime_get_coarse_ns() < state->discard_until ? XDP_DROP : XDP_PASS;
}

/* The SPI of an ESP or AH packet, also of ESP in UDP, in network order; else 0. The headers of one that is for this
 * host are read where they lie, since a NIC puts those in the first buffer. */
static __always_inline __u32 ipsec_spi(const struct __sk_buff *skb, __u32 network)
{
	enum { PROTO_ESP = 50, NAT_TRAVERSAL_PORT = 4500, UDP_HEADER = 8, AH_SPI = 4 };
	const __u8 *header = (const __u8 *)(long)skb->data + network, *end = (const __u8 *)(long)skb->data_end;
	__u32 proto, spi;

	if (header + 20 > end)
		return 0;
	if (skb->protocol == bpf_htons(ETH_P_IP) && !(parse_16(header + 6) & 0x1fff)) {
		proto = header[9];
		header += (__u64)(header[0] & 15) * 4;
	} else if (skb->protocol == bpf_htons(ETH_P_IPV6)) {
		proto = header[6];
		header += 40;
	} else {
		return 0;
	}
	if (proto == PROTO_TCP || header + UDP_HEADER + sizeof spi > end)
		return 0;
	if (proto == PROTO_ESP)
		spi = *(const __u32 *)header;
	else if (proto == PROTO_AH)
		spi = *(const __u32 *)(header + AH_SPI);
	else
		spi = proto == PROTO_UDP && parse_16(header + 2) == NAT_TRAVERSAL_PORT
			      ? *(const __u32 *)(header + UDP_HEADER)
			      : 0;
	return spi;
}

static __always_inline __u32 hash_spi(__u32 spi)
{
	return spi * 0x9e3779b1U >> (32 - SPI_HASH_BITS);
}

/* A packet of an IPsec tunnel comes by twice: as it was on the wire, and decrypted. The second is left out. Where the
 * kernel decrypts before tc (esp4_offload) there is no first, so this goes by whether the SPI has been seen here. */
static __always_inline int ingress_stub(struct __sk_buff *skb, __u32 network)
{
	struct ingress_state *state;
	struct bpf_xfrm_state decrypted_by;
	__u32 spi = ipsec_spi(skb, network);

	LOAD_STATE(state);
	if (spi && !state->saw_spi[hash_spi(spi)])
		state->saw_ipsec = state->saw_spi[hash_spi(spi)] = true;
	if (!state->saw_ipsec || bpf_skb_get_xfrm_state(skb, 0, &decrypted_by, sizeof decrypted_by, 0) ||
	    decrypted_by.spi == spi || !state->saw_spi[hash_spi(decrypted_by.spi)])
		TAIL_CALL(skb);
	return TC_ACT_UNSPEC;
}

ROUTINE int ethernet_ingress_stub(struct __sk_buff *skb)
{
	return ingress_stub(skb, ETH_HLEN);
}

ROUTINE int ip_ingress_stub(struct __sk_buff *skb)
{
	return ingress_stub(skb, 0);
}

/* A packet that an egress filter redirects through an ifb device comes by again. ifb gives it an ingress interface, and
 * a flag that stops the filter from acting twice, which only a read of the kernel's own struct shows. */
ROUTINE int egress_stub(struct __sk_buff *skb)
{
	const struct egress_state *state;
	__u8 flags = 0;

	LOAD_STATE(state);
	if (skb->ingress_ifindex)
		bpf_probe_read_kernel(&flags, sizeof flags, (const __u8 *)skb + state->skip_classify.offset);
	if (!(flags & state->skip_classify.mask))
		TAIL_CALL(skb);
	return TC_ACT_UNSPEC;
}

/* Run by hand, on a packet of the interface in question. */
ROUTINE int device_probe(struct __sk_buff *skb)
{
	struct probe_state *state;

	LOAD_STATE(state);
	for (int path = 0; path < PATH_LIMIT; path++) {
		const __u8 *word = (const __u8 *)skb;

		for (int step = 0; step < PATH_STEP_LIMIT && step < state->paths[path].steps; step++)
			bpf_probe_read_kernel(&word, sizeof word, word + state->paths[path].offsets[step]);
		state->words[path] = state->paths[path].steps ? (__u64)word : 0;
	}
	return 0;
}
