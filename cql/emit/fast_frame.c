/* Generates the start of the fast path: it tests whether a frame can take that path, and makes its fields readable.
 *
 * The path takes a frame of under 64 KiB that has at most two VLAN tags, the inner one of type 802.1Q, and then an IP
 * header with no options, extension headers or fragmentation, whose protocol is below PROTOCOL_LIMIT. r7 is moved past
 * the tags, so that the code that follows finds the IP header at one offset. Fields that not all such frames have are
 * computed once, onto the stack, if some scan reads them.
 *
 * Tags and protocols take no branches. A link mixes them unpredictably, and a wrong prediction costs as much as
 * counting the packet. The verifier also reaches the tables' code in only one state. */
#include <arpa/inet.h>
#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

enum {
	PROTOCOL_LIMIT = 64, /* so that a set of protocols fits a register */
	ETHER_TYPE = offsetof(struct ethhdr, h_proto),
	LOW_HALF = BYTE_ORDER == LITTLE_ENDIAN ? 0 : 2, /* its offset in a 32-bit number */
	PORTS_READ = 4, /* the bytes of a transport header that hold its ports, or ICMP's type and code */
};

#define READS(emitter, member) emitter_reads(emitter, PACKET_FIELD(member))

static int network_offset(const struct emitter *emitter)
{
	return emitter->spec->target.link == LINK_ETHERNET ? ETH_HLEN : 0;
}

static const struct term *stack_field(struct arena *arena, int offset, uint8_t width, int64_t high)
{
	return term_field(arena, (struct field){ .place = PLACE_STACK, .width = width, .offset = (int16_t)offset },
			  high);
}

static struct assumption *untagged_shape(const struct emitter *emitter, bool ipv6)
{
	return fast_path_assume(emitter->arena, network_offset(emitter), ipv6);
}

const struct assumption *fast_frame_shape(const struct emitter *emitter, bool ipv6)
{
	struct arena *arena = emitter->arena;
	struct assumption *shape = untagged_shape(emitter, ipv6);

	ASSUMED(shape, ts) = stack_field(arena, STACK_TS, 8, INT64_MAX);
	ASSUMED(shape, has_ts) = term_constant(arena, 1);
	ASSUMED(shape, len) = stack_field(arena, STACK_LEN, 4, UINT16_MAX);
	ASSUMED(shape, iface) = stack_field(arena, STACK_IFACE, 4, UINT32_MAX);
	ASSUMED(shape, direction) = term_constant(arena, emitter->spec->target.direction);
	if (network_offset(emitter)) {
		ASSUMED(shape, src_mac) = stack_field(arena, STACK_SRC_MAC, 8, ASSUMED(shape, src_mac)->high);
		ASSUMED(shape, dst_mac) = stack_field(arena, STACK_DST_MAC, 8, ASSUMED(shape, dst_mac)->high);
	}
	ASSUMED(shape, vlan) = stack_field(arena, STACK_VLAN, 2, 0xfff);
	ASSUMED(shape, has_vlan) = stack_field(arena, STACK_HAS_VLAN, 1, 1);
	ASSUMED(shape, proto) = term_field(arena, ASSUMED(shape, proto)->field, PROTOCOL_LIMIT - 1);
	ASSUMED(shape, src_port) = stack_field(arena, STACK_PORTS + (LOW_HALF ^ 2), 2, UINT16_MAX);
	ASSUMED(shape, dst_port) = stack_field(arena, STACK_PORTS + LOW_HALF, 2, UINT16_MAX);
	ASSUMED(shape, has_ports) = stack_field(arena, STACK_HAS_PORTS, 1, 1);
	ASSUMED(shape, tcp_flags) = stack_field(arena, STACK_TCP_FLAGS, 2, 0xfff);
	ASSUMED(shape, has_tcp_flags) = stack_field(arena, STACK_HAS_TCP_FLAGS, 1, 1);
	ASSUMED(shape, icmp_type) = stack_field(arena, STACK_ICMP, 1, UINT8_MAX);
	ASSUMED(shape, icmp_code) = stack_field(arena, STACK_ICMP + 1, 1, UINT8_MAX);
	ASSUMED(shape, has_icmp) = stack_field(arena, STACK_HAS_ICMP, 1, 1);
	return shape;
}

/* Computes a term into r0, and stores it in a field on the stack. */
static void emit_field(struct assembler *as, const struct term *field, const struct term *value)
{
	emit_value(as, value, R0);
	asm_store(as, field->field.width, FP, field->field.offset, R0);
}

/* Stores the flag in r5, and r0 or, if the flag is 0, zero. */
static void emit_optional(struct assembler *as, int flag, int value, size_t width)
{
	asm_alu(as, BPF_MUL, R0, R5);
	asm_store(as, 1, FP, flag, R5);
	asm_store(as, width, FP, value, R0);
}

/* Jumps to `target` unless the first buffer, which ends at r2, has `size` bytes from r7. */
static void emit_size_test(struct assembler *as, int size, struct label target)
{
	asm_alu(as, BPF_MOV, R1, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R1, size);
	asm_jump(as, BPF_JGT, R1, R2, target);
}

/* Turns a non-negative number into 1 if it is 0, and otherwise into 0. */
static void emit_zero_test(struct assembler *as, enum reg reg)
{
	asm_alu_imm(as, BPF_SUB, reg, 1);
	asm_alu_imm(as, BPF_RSH, reg, 63);
}

/* Given the EtherType in r5, loads 1 into r5 if the frame has a tag, and into r3 if an 802.1Q tag follows that;
 * otherwise 0. */
static void emit_tag_tests(struct assembler *as)
{
	enum { LEGACY_BIT = ETH_P_8021Q ^ ETH_P_QINQ1 };

	_Static_assert(!(LEGACY_BIT & (LEGACY_BIT - 1)), "the two types differ in one bit");
	asm_alu(as, BPF_MOV, R1, R5);
	asm_alu_imm(as, BPF_OR, R1, htons(LEGACY_BIT));
	asm_alu_imm(as, BPF_XOR, R1, htons(ETH_P_QINQ1));
	asm_alu_imm(as, BPF_XOR, R5, htons(ETH_P_8021AD));
	asm_alu(as, BPF_MUL, R5, R1);
	asm_load(as, 2, R3, R_FRAME, ETHER_TYPE + VLAN_TAG_SIZE);
	asm_alu_imm(as, BPF_XOR, R3, htons(ETH_P_8021Q));
	asm_alu(as, BPF_OR, R3, R5);
	emit_zero_test(as, R5);
	emit_zero_test(as, R3);
}

static bool reads_vlan(const struct emitter *emitter)
{
	return READS(emitter, vlan) || READS(emitter, has_vlan);
}

/* Stores the frame's own outer tag, given whether it has one in r5 and its id in r0, unless the kernel holds another.
 */
static void emit_vlan(struct emitter *emitter)
{
	emit_optional(&emitter->as, STACK_HAS_VLAN, STACK_VLAN, 2);
	if (emitter->type->store_stripped_tag)
		emitter->type->store_stripped_tag(&emitter->as);
}

static void emit_tags(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;

	emit_tag_tests(as);
	if (reads_vlan(emitter)) {
		emit_value(as,
			   term_with(emitter->arena, TERM_AND, fast_path_number(emitter->arena, ETH_HLEN, 2), 0xfff),
			   R0);
		emit_vlan(emitter);
	}
	asm_alu(as, BPF_ADD, R3, R5);
	asm_scale(as, R3, VLAN_TAG_SIZE);
	asm_alu(as, BPF_ADD, R_FRAME, R3);
}

/* The verifier is kept from knowing that there are none, so that it sees nothing that emit_tags could not give. */
void emit_no_tags(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;

	asm_load(as, 8, R5, FP, STACK_TS); /* still 0 */
	asm_alu_imm(as, BPF_AND, R5, VLAN_TAG_SIZE);
	asm_alu(as, BPF_ADD, R_FRAME, R5);
	if (reads_vlan(emitter)) {
		asm_alu(as, BPF_MOV, R0, R5);
		emit_vlan(emitter);
	}
}

void emit_fast_link(struct emitter *emitter, struct label untagged_ipv6, struct label slow_path)
{
	struct assembler *as = &emitter->as;
	const struct assumption *untagged = untagged_shape(emitter, false), *shape = fast_frame_shape(emitter, false);

	emitter->type->load_frame(as, slow_path);
	if (READS(emitter, iface)) {
		asm_load(as, 4, R1, R_CONTEXT, emitter->type->ifindex_offset);
		asm_store(as, 4, FP, STACK_IFACE, R1);
	}
	if (!network_offset(emitter)) {
		emit_no_tags(emitter);
		return;
	}
	emit_size_test(as, ETH_HLEN + VLAN_TAG_SIZE, slow_path);
	if (READS(emitter, src_mac))
		emit_field(as, ASSUMED(shape, src_mac), ASSUMED(untagged, src_mac));
	if (READS(emitter, dst_mac))
		emit_field(as, ASSUMED(shape, dst_mac), ASSUMED(untagged, dst_mac));
	asm_load(as, 2, R5, R_FRAME, ETHER_TYPE);
	asm_jump_imm(as, BPF_JEQ, R5, htons(ETH_P_IPV6), untagged_ipv6);
	emit_tags(emitter);
}

/* Sets the lowest bit of `reg` if the protocol in r4 is one of those that `holds` is true of. */
static void emit_protocol_bit(struct assembler *as, enum reg reg, bool (*holds)(__u32 proto))
{
	uint64_t set = 0;

	for (__u32 proto = 0; proto < PROTOCOL_LIMIT; proto++)
		set |= (uint64_t)holds(proto) << proto;
	asm_constant(as, reg, (int64_t)set);
	asm_alu(as, BPF_RSH, reg, R4);
}

/* The same as a flag in r5. */
static void emit_protocol_test(struct assembler *as, bool (*holds)(__u32 proto))
{
	emit_protocol_bit(as, R5, holds);
	asm_alu_imm(as, BPF_AND, R5, 1);
}

static bool is_tcp(__u32 proto)
{
	return proto == PROTO_TCP;
}

/* Clears the flag in r5 if r1 is less than `least`. */
static void emit_minimum(struct assembler *as, int32_t least)
{
	asm_alu_imm(as, BPF_SUB, R1, least);
	asm_alu_imm(as, BPF_RSH, R1, 63);
	asm_alu(as, BPF_RSH, R5, R1);
}

static bool reads_tcp_flags(const struct emitter *emitter)
{
	return READS(emitter, tcp_flags) || READS(emitter, has_tcp_flags);
}

/* Given the IP length field in r3 and the protocol in r4, which it keeps, as it does r2. */
static void emit_transport(struct emitter *emitter, struct frame_offsets offsets)
{
	enum { TCP_OFFSET_AND_FLAGS = 12, SHORTEST_TCP_HEADER = 5 << 12 };
	struct assembler *as = &emitter->as;

	if (READS(emitter, src_port) || READS(emitter, dst_port) || READS(emitter, has_ports)) {
		emit_protocol_test(as, parse_has_ports);
		emit_value(as, fast_path_number(emitter->arena, offsets.transport, 4), R0);
		emit_optional(as, STACK_HAS_PORTS, STACK_PORTS, 4);
	}
	if (READS(emitter, icmp_type) || READS(emitter, icmp_code) || READS(emitter, has_icmp)) {
		emit_protocol_test(as, parse_is_icmp);
		asm_load(as, 2, R0, R_FRAME, offsets.transport);
		emit_optional(as, STACK_HAS_ICMP, STACK_ICMP, 2);
	}
	if (reads_tcp_flags(emitter)) {
		emit_protocol_test(as, is_tcp);
		asm_alu(as, BPF_MOV, R1, R3);
		emit_minimum(as, offsets.transport + TRANSPORT_READ - offsets.before_ip_length);
		emit_value(as, fast_path_number(emitter->arena, offsets.transport + TCP_OFFSET_AND_FLAGS, 2), R0);
		asm_alu(as, BPF_MOV, R1, R0);
		emit_minimum(as, SHORTEST_TCP_HEADER);
		asm_alu_imm(as, BPF_AND, R0, 0xfff);
		emit_optional(as, STACK_HAS_TCP_FLAGS, STACK_TCP_FLAGS, 2);
	}
}

void emit_fast_network(struct emitter *emitter, bool ipv6, struct label other_family, struct label slow_path)
{
	struct assembler *as = &emitter->as;
	int network = network_offset(emitter), transport = network + (ipv6 ? IPV6_HEADER : IPV4_HEADER);
	int length = network + (int)(ipv6 ? offsetof(struct ip6_hdr, ip6_plen) : offsetof(struct iphdr, tot_len));
	struct frame_offsets offsets = { .network = network,
					 .transport = transport,
					 .before_ip_length = ipv6 ? transport : network };

	emit_size_test(as, transport + (reads_tcp_flags(emitter) ? TRANSPORT_READ : PORTS_READ), slow_path);
	if (network) {
		asm_load(as, 2, R1, R_FRAME, ETHER_TYPE);
		asm_jump_imm(as, BPF_JNE, R1, htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP), other_family);
	}
	asm_load(as, 1, R1, R_FRAME, network);
	if (ipv6)
		asm_alu_imm(as, BPF_RSH, R1, 4);
	asm_jump_imm(as, BPF_JNE, R1, ipv6 ? 6 : 0x45, other_family);
	emit_value(as, fast_path_number(emitter->arena, length, 2), R3);
	asm_jump_imm(as, BPF_JLT, R3, transport + PORTS_READ - offsets.before_ip_length, slow_path);
	emit_value(as, ASSUMED(emitter->shape, proto), R4);
	asm_jump_imm(as, BPF_JGE, R4, PROTOCOL_LIMIT, slow_path);
	if (ipv6) {
		emit_protocol_bit(as, R1, parse_is_extension);
		asm_jump_imm(as, BPF_JSET, R1, 1, slow_path);
	} else {
		asm_load(as, 2, R1, R_FRAME, network + (int)offsetof(struct iphdr, frag_off));
		asm_jump_imm(as, BPF_JSET, R1, htons(IP_MF | IP_OFFMASK), slow_path);
	}
	emit_transport(emitter, offsets);
	emitter->type->check_fast_length(emitter, offsets, slow_path);
}
