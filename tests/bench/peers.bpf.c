// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* What the attached program is measured beside, and the driver that feeds all of them alike, in XDP and at tc. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "tests/bench/peers.h"

#define BYTES(pointer) ((__u8 *)(long)(pointer))

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, CONTENDER_LIMIT);
	__type(key, __u32);
	__type(value, __u32);
} xdp_contenders SEC(".maps"), tc_contenders SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 1); /* set before loading */
	__type(key, struct tuple);
	__type(value, struct usage);
} usages SEC(".maps");

struct drive drive;

/* Gives the frame a random flow, since a fixed order would let the CPU prefetch. */
static __always_inline bool choose_flow(__u8 *frame, const __u8 *end)
{
	const struct frame_template *template = drive.templates;
	__u64 random = drive.random;

	random ^= random << 13;
	random ^= random >> 7;
	random ^= random << 17;
	drive.random = random;

	__u64 flow = random >> 32 & drive.flow_mask;

	if (drive.template_count > 1) {
		__u64 chosen = (flow * 0x9e3779b1 & 0xffffffff) * drive.template_count >> 32;

		if (frame + TEMPLATE_OFFSET + sizeof template->words > end)
			return false;
		template += chosen % MIX_LIMIT;
		for (int word = 0; word < HEADER_WORDS; word++)
			((__u64 *)(frame + TEMPLATE_OFFSET))[word] = template->words[word];
	}

	__u64 *addresses = (__u64 *)(frame + (template->flow_offset & 0xff));

	if ((__u8 *)(addresses + 1) > end)
		return false;
	/* One store for both addresses: a load that spans a narrower store would stall the contender. */
	*addresses = bpf_cpu_to_be64((FIRST_SOURCE + flow) << 32 | DESTINATION);
	return true;
}

SEC("xdp.frags") int xdp_driver(struct xdp_md *xdp)
{
	if (choose_flow(BYTES(xdp->data), BYTES(xdp->data_end)))
		bpf_tail_call(xdp, &xdp_contenders, drive.contender);
	return XDP_ABORTED;
}

/* A test run uses one buffer for all its repeats, so the tag is added only once. */
SEC("tc") int tc_driver(struct __sk_buff *skb)
{
	if (drive.stripped_vlan && !skb->vlan_present)
		bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), drive.stripped_vlan);
	if (choose_flow(BYTES(skb->data), BYTES(skb->data_end)))
		bpf_tail_call(skb, &tc_contenders, drive.contender);
	return TC_ACT_SHOT;
}

SEC("xdp.frags") int xdp_empty(struct xdp_md *xdp __attribute__((unused)))
{
	return XDP_PASS;
}

SEC("tc") int tc_empty(struct __sk_buff *skb __attribute__((unused)))
{
	return TC_ACT_UNSPEC;
}

/* It knows two tags and plain IP headers, and checks nothing but their size, which flatters it. */
static __always_inline bool find_tuple(const __u8 *frame, const __u8 *end, struct tuple *tuple)
{
	const __be16 *type = (const __be16 *)(frame + offsetof(struct ethhdr, h_proto));
	const __u32 *ports;

	if ((const __u8 *)(type + 5) > end)
		return false;
	for (int tags = 0; tags < 2 && (*type == bpf_htons(ETH_P_8021Q) || *type == bpf_htons(ETH_P_8021AD)); tags++)
		type += 2;

	const struct iphdr *ip = (const struct iphdr *)(type + 1);
	const struct ipv6hdr *ipv6 = (const struct ipv6hdr *)(type + 1);

	if (*type == bpf_htons(ETH_P_IP) && (const __u8 *)(ip + 1) + sizeof *ports <= end) {
		tuple->source[0] = ip->saddr;
		tuple->destination[0] = ip->daddr;
		tuple->protocol = ip->protocol;
		ports = (const __u32 *)(ip + 1);
	} else if (*type == bpf_htons(ETH_P_IPV6) && (const __u8 *)(ipv6 + 1) + sizeof *ports <= end) {
		__builtin_memcpy(tuple->source, &ipv6->saddr, sizeof tuple->source);
		__builtin_memcpy(tuple->destination, &ipv6->daddr, sizeof tuple->destination);
		tuple->protocol = ipv6->nexthdr;
		ports = (const __u32 *)(ipv6 + 1);
	} else {
		return false;
	}
	tuple->ports = *ports;
	return true;
}

/* A flow monitor as it is usually written. */
static __always_inline void monitor(const __u8 *frame, const __u8 *end)
{
	__u32 length = end - frame;
	struct tuple tuple = { 0 };

	if (!find_tuple(frame, end, &tuple))
		return;

	struct usage *usage = bpf_map_lookup_elem(&usages, &tuple);

	if (usage) {
		usage->packets++;
		usage->bytes += length;
		if (length < usage->shortest)
			usage->shortest = length;
		if (length > usage->longest)
			usage->longest = length;
	} else {
		struct usage first = { .packets = 1, .bytes = length, .shortest = length, .longest = length };

		bpf_map_update_elem(&usages, &tuple, &first, BPF_ANY);
	}
}

SEC("xdp.frags") int xdp_monitor(struct xdp_md *xdp)
{
	monitor(BYTES(xdp->data), BYTES(xdp->data_end));
	return XDP_PASS;
}

SEC("tc") int tc_monitor(struct __sk_buff *skb)
{
	monitor(BYTES(skb->data), BYTES(skb->data_end));
	return TC_ACT_UNSPEC;
}

char licence[] SEC("license") = "Dual MIT/GPL";
