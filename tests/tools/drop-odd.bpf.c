/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Someone else's programs, whose work shows: they drop the frames of odd length. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

SEC("xdp") int drop_odd_xdp(struct xdp_md *context)
{
	return bpf_xdp_get_buff_len(context) % 2 ? XDP_DROP : XDP_PASS;
}

SEC("tc") int drop_odd_tc(struct __sk_buff *context)
{
	return context->len % 2 ? TC_ACT_SHOT : TC_ACT_OK;
}

SEC("license") char program_license[] = "Dual MIT/GPL";
