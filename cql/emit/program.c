/* A program's entry. It serves plain TCP and UDP itself, reading fields straight from the frame and making no call, and
 * hands any other frame to the routines. */
#include <arpa/inet.h>
#include <linux/if_ether.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

static bool reads(const struct program_spec *spec, struct field field)
{
	for (size_t i = 0; i < spec->counter_count; i++)
		if (lower_reads(spec->counters[i].lower, field))
			return true;
	return false;
}

static int network_offset(const struct emitter *emitter)
{
	return emitter->spec->variant.link == LINK_ETHERNET ? ETH_HLEN : 0;
}

static const struct term *stacked(struct arena *arena, int16_t offset, uint8_t width, int64_t high)
{
	return term_field(arena, (struct field){ PLACE_STACK, width, false, offset }, high);
}

/* NULL if some table needs more than is known of a plain frame, or the link has none. */
static const struct assumption *plain_shape(const struct emitter *emitter, bool ipv6)
{
	struct arena *arena = emitter->arena;
	struct assumption *shape = plain_assume(arena, network_offset(emitter), ipv6);

	if (emitter->spec->variant.link == LINK_TUNNEL)
		return NULL;
	for (size_t i = 0; i < emitter->spec->counter_count; i++)
		if (!plain_serves(shape, emitter->spec->counters[i].lower))
			return NULL;
	ASSUMED(shape, ts) = stacked(arena, STACK_TS, 8, INT64_MAX);
	ASSUMED(shape, has_ts) = term_constant(arena, 1);
	ASSUMED(shape, len) = stacked(arena, STACK_LEN, 4, UINT16_MAX);
	ASSUMED(shape, iface) = stacked(arena, STACK_IFACE, 4, UINT32_MAX);
	ASSUMED(shape, direction) = term_constant(arena, emitter->spec->variant.direction);
	return shape;
}

/* With the first buffer's end in r2, the IP header's length field in r3 and the protocol in r4, leaves the frame's
 * length in r2. A second buffer follows only a full first one, or one that holds just headers. So a buffer of ordinary
 * size that ends where the IP packet does, after some payload, is the whole frame, and the helper need not be asked. */
static void emit_xdp_length(struct emitter *emitter, int transport, int uncounted, struct label other)
{
	struct assembler *as = &emitter->as;
	struct label ask = asm_label(as), known = asm_label(as);

	asm_alu(as, BPF_SUB, R2, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R3, uncounted);
	asm_jump(as, BPF_JNE, R2, R3, ask);
	asm_jump_imm(as, BPF_JGT, R2, ETH_FRAME_LEN, ask);
	asm_jump_imm(as, BPF_JEQ, R4, IPPROTO_UDP, known);
	asm_load(as, 1, R1, R_FRAME, transport + 12);
	asm_alu_imm(as, BPF_RSH, R1, 4);
	asm_alu_imm(as, BPF_LSH, R1, 2);
	asm_alu_imm(as, BPF_ADD, R1, transport);
	asm_jump(as, BPF_JLE, R2, R1, ask);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, ask);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_helper(as, BPF_FUNC_xdp_get_buff_len);
	asm_jump_imm(as, BPF_JGT, R0, UINT16_MAX, other);
	asm_alu(as, BPF_MOV, R2, R0);
	asm_goto(as, known);
	as->cold = false;
}

/* With the protocol in r4, leaves the frame's length in r2. Received TCP that is longer than the MTU may be several
 * segments, and goes to `other`. */
static void emit_tc_length(struct emitter *emitter, struct label other)
{
	struct assembler *as = &emitter->as;
	struct label large = asm_label(as), known = asm_label(as);

	asm_load_member(as, R2, R_CONTEXT, struct __sk_buff, len);
	asm_jump_imm(as, BPF_JGT, R2, ETH_FRAME_LEN, large);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, large);
	asm_jump_imm(as, BPF_JGT, R2, UINT16_MAX, other);
	asm_jump_imm(as, BPF_JEQ, R4, IPPROTO_UDP, known);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_constant(as, R2, 0);
	asm_store(as, 4, FP, STACK_MTU, R2);
	asm_alu(as, BPF_MOV, R3, FP);
	asm_alu_imm(as, BPF_ADD, R3, STACK_MTU);
	asm_constant(as, R4, 0);
	asm_constant(as, R5, 0);
	asm_helper(as, BPF_FUNC_check_mtu);
	asm_load(as, 4, R1, FP, STACK_MTU);
	asm_alu_imm(as, BPF_ADD, R1, network_offset(emitter));
	asm_load_member(as, R2, R_CONTEXT, struct __sk_buff, len);
	asm_jump(as, BPF_JGT, R2, R1, other);
	asm_goto(as, known);
	as->cold = false;
}

/* Goes to `unlike` for another family, with r2 kept, and to `other` for a frame that is not plain. */
static void emit_shape_test(struct emitter *emitter, bool ipv6, struct label unlike, struct label other)
{
	struct assembler *as = &emitter->as;
	int network = network_offset(emitter), transport = network + (ipv6 ? IPV6_HEADER : IPV4_HEADER);
	struct label transported = asm_label(as);

	asm_alu(as, BPF_MOV, R1, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R1, transport + TRANSPORT_READ);
	asm_jump(as, BPF_JGT, R1, R2, other);
	if (network) {
		asm_load(as, 2, R1, R_FRAME, offsetof(struct ethhdr, h_proto));
		asm_jump_imm(as, BPF_JNE, R1, htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP), unlike);
	}
	asm_load(as, 1, R1, R_FRAME, network);
	if (ipv6)
		asm_alu_imm(as, BPF_RSH, R1, 4);
	asm_jump_imm(as, BPF_JNE, R1, ipv6 ? 6 : 0x45, unlike);
	if (!ipv6) {
		asm_load(as, 2, R1, R_FRAME, network + 6);
		asm_jump_imm(as, BPF_JSET, R1, htons(0x3fff), other); /* a fragment */
	}
	emit_value(as, plain_number(emitter->arena, network + (ipv6 ? 4 : 2), 2), R3);
	asm_jump_imm(as, BPF_JLT, R3, (ipv6 ? 0 : IPV4_HEADER) + TRANSPORT_READ, other);
	asm_load(as, 1, R4, R_FRAME, network + (ipv6 ? 6 : 9));
	asm_jump_imm(as, BPF_JEQ, R4, IPPROTO_UDP, transported);
	asm_jump_imm(as, BPF_JNE, R4, IPPROTO_TCP, other);
	asm_place(as, transported);
	if (emitter->spec->variant.xdp)
		emit_xdp_length(emitter, transport, ipv6 ? transport : network, other);
	else
		emit_tc_length(emitter, other);
	asm_store(as, 4, FP, STACK_LEN, R2);
}

static void emit_prologue(struct emitter *emitter, struct label pass)
{
	struct assembler *as = &emitter->as;

	asm_alu(as, BPF_MOV, R_CONTEXT, R1);
	asm_helper(as, BPF_FUNC_get_smp_processor_id);
	asm_map_value(as, R1, MAP_CONTROL, 0);
	asm_load_member(as, R_WHICH, R1, struct control, half);
	asm_load_member(as, R1, R1, struct control, zero);
	asm_store(as, 8, FP, STACK_TS, R1);
	asm_alu(as, BPF_ADD, R0, R0);
	asm_alu(as, BPF_ADD, R_WHICH, R0);
	asm_jump_imm(as, BPF_JGE, R_WHICH, (int32_t)emitter->spec->stripe_count, pass); /* never: it bounds r9 */
	emit_draws(emitter, pass);
	if (reads(emitter->spec, PACKET_FIELD(iface))) {
		asm_load(as, 4, R1, R_CONTEXT,
			 emitter->spec->variant.xdp ? offsetof(struct xdp_md, ingress_ifindex)
						    : offsetof(struct __sk_buff, ifindex));
		asm_store(as, 4, FP, STACK_IFACE, R1);
	}
}

static void emit_other_frame(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;
	const struct variant *variant = &emitter->spec->variant;

	if (!variant->xdp) {
		emit_coalesced_span(as);
		asm_alu(as, BPF_MOV, R5, R2);
	}
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_alu(as, BPF_MOV, R2, R_WHICH);
	asm_constant(as, R3, variant->link);
	asm_constant(as, R4, variant->direction);
	asm_call(as, variant->xdp ? "count_xdp" : "count_skb");
}

static struct code emit_entry(struct emitter emitter)
{
	struct assembler *as = &emitter.as;
	bool xdp = emitter.spec->variant.xdp;
	struct label other = asm_label(as), pass = asm_label(as);

	emit_prologue(&emitter, pass);
	if (xdp) {
		asm_load_member(as, R_FRAME, R_CONTEXT, struct xdp_md, data);
		asm_load_member(as, R2, R_CONTEXT, struct xdp_md, data_end);
	} else {
		asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, gso_size);
		asm_jump_imm(as, BPF_JNE, R1, 0, other);
		asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, vlan_present);
		asm_jump_imm(as, BPF_JNE, R1, 0, other);
		asm_load_member(as, R_FRAME, R_CONTEXT, struct __sk_buff, data);
		asm_load_member(as, R2, R_CONTEXT, struct __sk_buff, data_end);
	}
	for (int ipv6 = 0; ipv6 < 2 && (emitter.shape = plain_shape(&emitter, ipv6)); ipv6++) {
		struct label unlike = asm_label(as);

		emit_shape_test(&emitter, ipv6, unlike, other);
		emit_counters(&emitter);
		asm_return(as, xdp ? XDP_PASS : TC_PASS_ON);
		asm_place(as, unlike);
	}
	asm_place(as, other);
	emit_other_frame(&emitter);
	asm_place(as, pass);
	asm_return(as, xdp ? XDP_PASS : TC_PASS_ON);
	return asm_finish(as, xdp ? "pktql_xdp" : "pktql_tc");
}

static struct code emit_count_packet(struct emitter emitter)
{
	static const struct assumption nothing;
	struct assembler *as = &emitter.as;
	struct label done = asm_label(as);

	asm_alu(as, BPF_MOV, R_FRAME, R1);
	asm_alu(as, BPF_MOV, R_WHICH, R2);
	/* Never taken, but the verifier knows nothing of a global function's arguments. */
	asm_jump_imm(as, BPF_JEQ, R_FRAME, 0, done);
	asm_jump_imm(as, BPF_JGE, R_WHICH, (int32_t)emitter.spec->stripe_count, done);
	emitter.shape = &nothing;
	emit_counters(&emitter);
	asm_place(as, done);
	asm_return(as, 0);
	return asm_finish(as, "count_packet");
}

struct emission {
	struct compiler compiler;
	const struct program_spec *spec;
	struct program *program;
};

static void emit_functions(struct compiler *compiler)
{
	struct emission *emission = (struct emission *)compiler;
	struct emitter emitter = { .as.compiler = compiler, .arena = compiler->arena, .spec = emission->spec };

	emission->program->functions[0] = emit_entry(emitter);
	emission->program->functions[1] = emit_count_packet(emitter);
}

bool program_emit(struct arena *arena, const struct program_spec *spec, struct program *program, struct error *error)
{
	struct emission emission = { { .arena = arena, .error = error }, spec, program };

	return compiler_run(&emission.compiler, emit_functions);
}
