/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The stubs that do more than a tail call: they decide whether the generated program sees a frame, and what then
 * happens to the frame. Also the device probe. Each is loaded as a program of its own. Part of routines.bpf.c. */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/stubs.h"

/* Both are in assembly, because a C declaration would leave an undefined variable in the BTF, which the kernel refuses.
 */
#define LOAD_STATE(pointer) asm("%0 = pktql_state ll" : "=r"(pointer))
#define TAIL_CALL(context)                                                                                             \
	do {                                                                                                           \
		void *prog_array;                                                                                      \
		asm("%0 = pktql_gate ll" : "=r"(prog_array));                                                          \
		bpf_tail_call(context, prog_array, 0);                                                                 \
	} while (0)

/* A separate function, so that mirror_stub regains control: a tail call returns to the caller of the function that made
 * it. */
ROUTINE int mirror_count(struct xdp_md *xdp)
{
	TAIL_CALL(xdp);
	return 0;
}

/* Discards a mirror port's frames once they are counted. Userspace keeps extending the deadline while it knows that the
 * host does not use the port, so discarding stops by itself if userspace stops. */
ROUTINE int mirror_stub(struct xdp_md *xdp)
{
	const struct mirror_state *state;

	mirror_count(xdp);
	LOAD_STATE(state);
	return bpf_ktime_get_coarse_ns() < state->discard_until ? XDP_DROP : XDP_PASS;
}

static __always_inline bool is_offloaded(const struct __sk_buff *skb, const struct secpath_place *place)
{
	enum { CHUNK_SIZE = 8 };
	const __u8 *extensions = 0;
	__u8 chunk = 0;
	__u32 flags = 0;

	bpf_probe_read_kernel(&extensions, sizeof extensions, (const __u8 *)skb + place->extensions);
	bpf_probe_read_kernel(&chunk, sizeof chunk, extensions + place->chunk);
	bpf_probe_read_kernel(&flags, sizeof flags, extensions + (__u64)chunk * CHUNK_SIZE + place->offload_flags);
	return flags;
}

static __always_inline bool is_esp(const struct __sk_buff *skb)
{
	enum { PROTO_ESP = 50, IPV4_PROTO = 9, IPV6_NEXT = 6 };
	__u8 proto = 0;

	bpf_skb_load_bytes_relative(skb, skb->protocol == bpf_htons(ETH_P_IP) ? IPV4_PROTO : IPV6_NEXT, &proto,
				    sizeof proto, BPF_HDR_START_NET);
	return proto == PROTO_ESP;
}

/* Whether this is an IPsec packet's second pass. tc sees such a packet as it was on the wire, and again after
 * decryption, when it has an xfrm state. With offload the first pass depends on the NIC: there may be none, or it may
 * be ESP that already has its state. In that case this goes by whether ESP with the same SPI has been seen here. */
static __always_inline bool is_second_ipsec_pass(struct __sk_buff *skb)
{
	struct ingress_state *state;
	struct bpf_xfrm_state ipsec;

	if (bpf_skb_get_xfrm_state(skb, 0, &ipsec, sizeof ipsec, 0))
		return false;
	LOAD_STATE(state);
	if (!is_offloaded(skb, &state->secpath))
		return true;

	__u8 *seen = &state->saw_spi[ipsec.spi * 0x9e3779b1U >> (32 - SPI_HASH_BITS)];

	if (!is_esp(skb))
		return *seen;
	if (!*seen)
		*seen = true;
	return false;
}

ROUTINE int ingress_stub(struct __sk_buff *skb)
{
	if (!is_second_ipsec_pass(skb))
		TAIL_CALL(skb);
	return TC_ACT_UNSPEC;
}

/* Skips a packet's second pass, after an egress filter has redirected it through an ifb device. ifb sets its ingress
 * interface and the tc_skip_classify flag, which BPF can read only from the kernel's own sk_buff. */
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

/* Never attached. Userspace runs it with BPF_PROG_TEST_RUN, on a dummy packet of the interface to be read. */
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
