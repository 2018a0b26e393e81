/* Generates a program's two functions. The entry has the fast path: it counts common frames itself, reading fields
 * straight from the frame. Any other frame takes the slow path, where a routine parses it and calls count_packet. A
 * table that needs a field which only the parser gives takes the slow path for every frame, and the others do not. */
#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

/* On count_packet's stack: 1 while it counts a last segment. The verifier tracks it, and so sees that the loop ends. */
enum { STACK_REPEATED = -8 };

#define SLOW_FRAME(member) (STACK_SLOW_FRAME + (int)offsetof(struct slow_frame, member))

bool emitter_reads(const struct emitter *emitter, struct field field)
{
	for (size_t i = 0; i < emitter->spec->counter_count; i++)
		if (scan_spec_reads(emitter->spec->counters[i].scan_spec, field))
			return true;
	return false;
}

/* A bit for each counter. */
static uint64_t all_counters(const struct emitter *emitter)
{
	return (UINT64_C(1) << emitter->spec->counter_count) - 1;
}

static uint64_t find_fast_counters(const struct emitter *emitter)
{
	const struct assumption *shape = fast_frame_shape(emitter, false);
	uint64_t counters = 0;

	for (size_t i = 0; emitter->spec->target.link != LINK_TUNNEL && i < emitter->spec->counter_count; i++)
		counters |= (uint64_t)fast_path_serves(shape, emitter->spec->counters[i].scan_spec) << i;
	return counters;
}

static void emit_counters(struct emitter *emitter, uint64_t counters)
{
	for (size_t i = 0; i < emitter->spec->counter_count; i++)
		if (counters >> i & 1)
			emit_counter(emitter, &emitter->spec->counters[i]);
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
}

/* Takes in r0 whether the fast path has counted the frame. */
static void emit_slow_path(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;

	asm_constant(as, R1, 0);
	for (int offset = 0; offset < (int)sizeof(struct slow_frame); offset += 8)
		asm_store(as, 8, FP, STACK_SLOW_FRAME + offset, R1);
	asm_store(as, 4, FP, SLOW_FRAME(counted), R0);
	asm_store(as, 4, FP, SLOW_FRAME(stripe), R_STRIPE_INDEX);
	asm_load(as, 8, R1, FP, STACK_TS);
	asm_store(as, 8, FP, SLOW_FRAME(packet.ts), R1);
	asm_constant(as, R1, emitter->spec->target.direction);
	asm_store(as, 1, FP, SLOW_FRAME(packet.direction), R1);
	emitter->type->load_slow_path_arguments(emitter);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_alu(as, BPF_MOV, R2, FP);
	asm_alu_imm(as, BPF_ADD, R2, STACK_SLOW_FRAME);
	asm_call(as, emitter->type->slow_path);
}

/* Counts a frame of one IP family, or jumps to `other_family` or `slow_path`. Then returns, or jumps to `counted` if
 * the slow path has tables left to count in. */
static void emit_family(struct emitter *emitter, bool ipv6, struct label other_family, struct label slow_path,
			struct label counted)
{
	struct assembler *as = &emitter->as;

	emitter->shape = fast_frame_shape(emitter, ipv6);
	emit_fast_network(emitter, ipv6, other_family, slow_path);
	emit_counters(emitter, emitter->fast_counters);
	if (emitter->fast_counters == all_counters(emitter)) {
		asm_return(as, emitter->type->pass);
		return;
	}
	asm_load(as, 8, R_CONTEXT, FP, STACK_CONTEXT);
	asm_constant(as, R0, true);
	asm_goto(as, counted);
}

/* Falls through for a frame that it does not take. */
static void emit_fast_path(struct emitter *emitter, struct label counted)
{
	struct assembler *as = &emitter->as;
	struct label untagged_ipv6 = asm_label(as), not_ipv4 = asm_label(as), slow_path = asm_label(as);

	if (emitter->fast_counters != all_counters(emitter))
		asm_store(as, 8, FP, STACK_CONTEXT, R_CONTEXT);
	emit_fast_link(emitter, untagged_ipv6, slow_path);
	emit_family(emitter, false, not_ipv4, slow_path, counted);
	asm_place(as, untagged_ipv6);
	emit_no_tags(emitter);
	asm_place(as, not_ipv4);
	emit_family(emitter, true, slow_path, slow_path, counted);
	asm_place(as, slow_path);
}

static struct code emit_entry(struct emitter emitter)
{
	struct assembler *as = &emitter.as;
	struct label counted = asm_label(as), pass = asm_label(as);

	emit_prologue(&emitter, pass);
	if (emitter.fast_counters)
		emit_fast_path(&emitter, counted);
	asm_constant(as, R0, false);
	asm_place(as, counted);
	emit_slow_path(&emitter);
	asm_place(as, pass);
	asm_return(as, emitter.type->pass);
	return asm_finish(as, emitter.type->entry);
}

/* Puts a super-packet's last segment in place of the packet, and jumps to `again` with 1 in r1, the first time that it
 * is reached. */
static void emit_last_segment(struct assembler *as, struct label again)
{
	const struct {
		struct field field;
		int from;
	} copies[] = { { .field = PACKET_FIELD(len), .from = offsetof(struct slow_frame, last.len) },
		       { .field = PACKET_FIELD(ip_len), .from = offsetof(struct slow_frame, last.ip_len) },
		       { .field = PACKET_FIELD(tcp_flags), .from = offsetof(struct slow_frame, last.tcp_flags) } };
	struct label done = asm_label(as);

	asm_load(as, 8, R1, FP, STACK_REPEATED);
	asm_jump_imm(as, BPF_JNE, R1, 0, done);
	asm_load_member(as, R1, R_FRAME, struct slow_frame, last.len);
	asm_jump_imm(as, BPF_JEQ, R1, 0, done);
	for (size_t i = 0; i < LENGTH(copies); i++) {
		asm_load(as, copies[i].field.width, R1, R_FRAME, copies[i].from);
		asm_store(as, copies[i].field.width, R_FRAME, copies[i].field.offset, R1);
	}
	asm_constant(as, R1, 1);
	asm_store(as, PACKET_FIELD(weight).width, R_FRAME, PACKET_FIELD(weight).offset, R1);
	asm_goto(as, again);
	asm_place(as, done);
}

static struct code emit_count_packet(struct emitter emitter)
{
	static const struct assumption nothing;
	struct assembler *as = &emitter.as;
	struct label again = asm_label(as), done = asm_label(as);

	_Static_assert(!offsetof(struct slow_frame, packet), "r7 points at both");
	asm_alu(as, BPF_MOV, R_FRAME, R1);
	/* Neither jump is ever taken, but the verifier knows nothing of a global function's arguments. */
	asm_jump_imm(as, BPF_JEQ, R_FRAME, 0, done);
	asm_load_member(as, R_STRIPE_INDEX, R_FRAME, struct slow_frame, stripe);
	asm_jump_imm(as, BPF_JGE, R_STRIPE_INDEX, (int32_t)emitter.spec->stripe_count, done);
	asm_constant(as, R1, 0);
	asm_place(as, again);
	asm_store(as, 8, FP, STACK_REPEATED, R1);
	emitter.shape = &nothing;
	if (emitter.fast_counters != all_counters(&emitter)) {
		emit_counters(&emitter, ~emitter.fast_counters);
		asm_load_member(as, R1, R_FRAME, struct slow_frame, counted);
		asm_jump_imm(as, BPF_JNE, R1, 0, done);
	}
	emit_counters(&emitter, emitter.fast_counters);
	if (emitter.type->note_segments)
		emit_last_segment(as, again);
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

	emitter.fast_counters = find_fast_counters(&emitter);
	emission->program->functions[0] = emit_entry(emitter);
	emission->program->functions[1] = emit_count_packet(emitter);
}

bool program_emit(struct arena *arena, const struct program_spec *spec, struct program *program, struct error *error)
{
	struct emission emission = { .compiler = { .arena = arena, .error = error }, .spec = spec, .program = program };

	return compiler_run(&emission.compiler, emit_functions);
}
