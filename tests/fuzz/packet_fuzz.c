/* The packet parser, on any bytes under every link type: it stays within the frame, its fields agree with each other,
 * and capturing less of a frame loses fields but changes none. */
#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_consistent(const struct packet *packet)
{
	static const __u32 nowhere[4];
	__u32 proto = packet->proto;

	assert(packet->has_src_mac || !packet->src_mac);
	assert(packet->has_dst_mac || !packet->dst_mac);
	assert(packet->has_vlan ? packet->vlan <= 0xfff : !packet->vlan);
	assert(packet->has_ether_type ? packet->ether_type >= ETH_P_802_3_MIN : !packet->ether_type);
	assert(packet->has_ip ? packet->ip_len >= (packet->ipv6 ? 40 : 20) && packet->dscp < 64
			      : !(packet->ip_len | packet->ttl | packet->dscp | packet->fragment | packet->ipv6 |
				  packet->src_ip[0] | packet->dst_ip[0]));
	assert(packet->ipv6 || (!memcmp(packet->src_ip + 1, nowhere, 12) && !memcmp(packet->dst_ip + 1, nowhere, 12)));
	assert(packet->has_proto ? packet->has_ip : !proto);
	assert(packet->has_ports ? proto == PROTO_TCP || proto == PROTO_UDP || proto == PROTO_SCTP
				 : !(packet->src_port | packet->dst_port));
	assert(packet->has_tcp_flags ? proto == PROTO_TCP && packet->has_ports && packet->tcp_flags <= 0xfff
				     : !packet->tcp_flags);
	assert(packet->has_icmp ? proto == PROTO_ICMP || proto == PROTO_ICMPV6
				: !(packet->icmp_type | packet->icmp_code));
}

static void check_part_of(const struct packet *part, const struct packet *whole)
{
#define KEPT(flag, field)                                                                                              \
	assert(!part->flag || (whole->flag && !memcmp(&part->field, &whole->field, sizeof part->field)))
	KEPT(has_src_mac, src_mac);
	KEPT(has_dst_mac, dst_mac);
	KEPT(has_vlan, vlan);
	KEPT(has_ether_type, ether_type);
	KEPT(has_ip, ip_len);
	KEPT(has_ip, src_ip);
	KEPT(has_ip, dst_ip);
	KEPT(has_ip, ttl);
	KEPT(has_proto, proto);
	KEPT(has_proto, fragment);
	KEPT(has_ports, src_port);
	KEPT(has_ports, dst_port);
	KEPT(has_tcp_flags, tcp_flags);
	KEPT(has_icmp, icmp_type);
#undef KEPT
}

/* From a copy of just the captured bytes, so that ASan sees any read past them. */
static struct packet parse(const uint8_t *frame, size_t captured, size_t length, enum link link)
{
	struct packet packet = { .len = length };
	uint8_t *copy = malloc(captured);

	assert(copy);
	memcpy(copy, frame, captured);
	parse_frame(copy, captured, link, &packet);
	free(copy);
	check_consistent(&packet);
	return packet;
}

/* The first byte says where to cut the frame that follows it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	size_t length = size - 1, captured = 1 + data[0] % length;

	for (enum link link = LINK_ETHERNET; link <= LINK_SLL2; link++) {
		struct packet whole = parse(data + 1, length, length, link);
		struct packet part = parse(data + 1, captured, length, link);

		check_part_of(&part, &whole);
	}
	return 0;
}
