/* Generates a program's two functions. The entry has the fast path: it counts plain TCP and UDP itself, reading fields
 * straight from the frame. Any other frame takes the slow path, where a routine parses it and calls count_packet. */
#include <arpa/inet.h>
#include <linux/if_ether.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

static bool reads(const struct program_spec *spec, struct field field)
{
	for (size_t i = 0; i < spec->counter_count; i++)
		if (scan_spec_reads(spec->counters[i].scan_spec, field))
			return true;
	return false;
}

static int network_offset(const struct emitter *emitter)
{
	return emitter->spec->target.link == LINK_ETHERNET ? ETH_HLEN : 0;
}

static const struct term *stack_field(struct arena *arena, int16_t offset, uint8_t width, int64_t high)
{
	return term_field(arena,
			  (struct field){ .place = PLACE_STACK, .width = width, .big_endian = false, .offset = offset },
			  high);
}

/* What the fast path knows of a frame. NULL if there can be no fast path: the link type has none, or a scan needs a
 * field that only the parser gives. */
static const struct assumption *fast_path_shape(const struct emitter *emitter, bool ipv6)
{
	struct arena *arena = emitter->arena;
	struct assumption *shape = fast_path_assume(arena, network_offset(emitter), ipv6);

	if (emitter->spec->target.link == LINK_TUNNEL)
		return NULL;
	for (size_t i = 0; i < emitter->spec->counter_count; i++)
		if (!fast_path_serves(shape, emitter->spec->counters[i].scan_spec))
			return NULL;
	ASSUMED(shape, ts) = stack_field(arena, STACK_TS, 8, INT64_MAX);
	ASSUMED(shape, has_ts) = term_constant(arena, 1);
	ASSUMED(shape, len) = stack_field(arena, STACK_LEN, 4, UINT16_MAX);
	ASSUMED(shape, iface) = stack_field(arena, STACK_IFACE, 4, UINT32_MAX);
	ASSUMED(shape, direction) = term_constant(arena, emitter->spec->target.direction);
	return shape;
}

/* Tests whether the frame is plain TCP or UDP in one IP family, and stores its length. Jumps to `other_family`, with r2
 * unchanged, if it is not of that family, and to `slow_path` if it is not plain. */
static void emit_shape_test(struct emitter *emitter, bool ipv6, struct label other_family, struct label slow_path)
{
	struct assembler *as = &emitter->as;
	int network = network_offset(emitter), transport = network + (ipv6 ? IPV6_HEADER : IPV4_HEADER);
	struct frame_offsets offsets = { .network = network,
					 .transport = transport,
					 .before_ip_length = ipv6 ? transport : network };
	struct label tcp_or_udp = asm_label(as);

	asm_alu(as, BPF_MOV, R1, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R1, transport + TRANSPORT_READ);
	asm_jump(as, BPF_JGT, R1, R2, slow_path);
	if (network) {
		asm_load(as, 2, R1, R_FRAME, offsetof(struct ethhdr, h_proto));
		asm_jump_imm(as, BPF_JNE, R1, htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP), other_family);
	}
	asm_load(as, 1, R1, R_FRAME, network);
	if (ipv6)
		asm_alu_imm(as, BPF_RSH, R1, 4);
	asm_jump_imm(as, BPF_JNE, R1, ipv6 ? 6 : 0x45, other_family);
	if (!ipv6) {
		asm_load(as, 2, R1, R_FRAME, network + 6);
		asm_jump_imm(as, BPF_JSET, R1, htons(0x3fff), slow_path); /* a fragment */
	}
	emit_value(as, fast_path_number(emitter->arena, network + (ipv6 ? 4 : 2), 2), R3);
	asm_jump_imm(as, BPF_JLT, R3, (ipv6 ? 0 : IPV4_HEADER) + TRANSPORT_READ, slow_path);
	asm_load(as, 1, R4, R_FRAME, network + (ipv6 ? 6 : 9));
	asm_jump_imm(as, BPF_JEQ, R4, IPPROTO_UDP, tcp_or_udp);
	asm_jump_imm(as, BPF_JNE, R4, IPPROTO_TCP, slow_path);
	asm_place(as, tcp_or_udp);
	emitter->type->load_fast_length(as, offsets, slow_path);
	asm_store(as, 4, FP, STACK_LEN, R2);
}

static void emit_prologue(struct emitter *emitter, struct label pass)
{
	struct assembler *as = &emitter->as;

	asm_alu(as, BPF_MOV, R_CONTEXT, R1);
	asm_helper(as, BPF_FUNC_get_smp_processor_id);
	asm_map_value(as, R1, MAP_CONTROL, 0);
	asm_load_member(as, R_STRIPE_INDEX, R1, struct control, half);
	asm_load_member(as, R1, R1, struct control, zero);
	asm_store(as, 8, FP, STACK_TS, R1);
	asm_alu(as, BPF_ADD, R0, R0);
	asm_alu(as, BPF_ADD, R_STRIPE_INDEX, R0);
	/* Never taken: it bounds r9 for the verifier. */
	asm_jump_imm(as, BPF_JGE, R_STRIPE_INDEX, (int32_t)emitter->spec->stripe_count, pass);
	emit_draws(emitter, pass);
	if (reads(emitter->spec, PACKET_FIELD(iface))) {
		asm_load(as, 4, R1, R_CONTEXT, emitter->type->ifindex_offset);
		asm_store(as, 4, FP, STACK_IFACE, R1);
	}
}

static void emit_slow_path(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;
	const struct program_target *target = &emitter->spec->target;

	if (emitter->type->load_slow_path_argument)
		emitter->type->load_slow_path_argument(as);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_alu(as, BPF_MOV, R2, R_STRIPE_INDEX);
	asm_constant(as, R3, target->link);
	asm_constant(as, R4, target->direction);
	asm_call(as, emitter->type->slow_path);
}

static struct code emit_entry(struct emitter emitter)
{
	struct assembler *as = &emitter.as;
	struct label slow_path = asm_label(as), pass = asm_label(as);

	emit_prologue(&emitter, pass);
	emitter.type->load_frame(as, slow_path);
	for (int ipv6 = 0; ipv6 < 2 && (emitter.shape = fast_path_shape(&emitter, ipv6)); ipv6++) {
		struct label other_family = asm_label(as);

		emit_shape_test(&emitter, ipv6, other_family, slow_path);
		emit_counters(&emitter);
		asm_return(as, emitter.type->pass);
		asm_place(as, other_family);
	}
	asm_place(as, slow_path);
	emit_slow_path(&emitter);
	asm_place(as, pass);
	asm_return(as, emitter.type->pass);
	return asm_finish(as, emitter.type->entry);
}

static struct code emit_count_packet(struct emitter emitter)
{
	static const struct assumption nothing;
	struct assembler *as = &emitter.as;
	struct label done = asm_label(as);

	asm_alu(as, BPF_MOV, R_FRAME, R1);
	asm_alu(as, BPF_MOV, R_STRIPE_INDEX, R2);
	/* Never taken, but the verifier knows nothing of a global function's arguments. */
	asm_jump_imm(as, BPF_JEQ, R_FRAME, 0, done);
	asm_jump_imm(as, BPF_JGE, R_STRIPE_INDEX, (int32_t)emitter.spec->stripe_count, done);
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
	struct emission *emission = CONTAINER_OF(compiler, struct emission, compiler);
	struct emitter emitter = { .as.compiler = compiler,
				   .arena = compiler->arena,
				   .spec = emission->spec,
				   .type = emission->spec->target.type };

	emission->program->functions[0] = emit_entry(emitter);
	emission->program->functions[1] = emit_count_packet(emitter);
}

bool program_emit(struct arena *arena, const struct program_spec *spec, struct program *program, struct error *error)
{
	struct emission emission = { .compiler = { .arena = arena, .error = error }, .spec = spec, .program = program };

	return compiler_run(&emission.compiler, emit_functions);
}
