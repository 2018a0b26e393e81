/* Generates the code that decides which frames a sampling scan takes. Each CPU draws one random number for each frame,
 * before parsing it, and each scan compares that with its own threshold. */
#include "cql/emit/emitter.h"

/* Points r2 at this CPU's state. */
static void emit_cpu_state(struct assembler *as)
{
	asm_alu(as, BPF_MOV, R1, R_STRIPE_INDEX);
	asm_alu_imm(as, BPF_RSH, R1, 1);
	asm_scale(as, R1, sizeof(struct cpu_state));
	asm_map_value(as, R2, MAP_CONTROL, offsetof(struct control, cpus));
	asm_alu(as, BPF_ADD, R2, R1);
}

/* Points r2 at this CPU's state, and loads its random number into r0. */
static void emit_random(struct assembler *as)
{
	emit_cpu_state(as);
	asm_load_member(as, R0, R2, struct cpu_state, random);
}

void emit_half_offset(struct assembler *as, size_t item_size)
{
	asm_alu(as, BPF_MOV, R1, R_STRIPE_INDEX);
	asm_alu_imm(as, BPF_AND, R1, 1);
	asm_scale(as, R1, item_size);
	asm_alu(as, BPF_ADD, R2, R1);
}

void emit_coalesced_span(struct assembler *as)
{
	emit_cpu_state(as);
	emit_half_offset(as, sizeof(struct time_span));
	asm_alu_imm(as, BPF_ADD, R2, offsetof(struct cpu_state, coalesced));
}

/* Given the random number in r0, which is preserved, jumps to `target` if the counter takes the frame (`when` is true)
 * or if it does not (`when` is false). */
static void emit_draw(struct emitter *emitter, const struct counter_spec *counter, bool when, struct label target)
{
	struct assembler *as = &emitter->as;
	enum reg draw = counter->scan_spec->sample.random_stream ? R2 : R0;

	if (draw != R0) {
		asm_constant(as, draw, (int64_t)scan_spec_salt(counter->scan_spec));
		asm_alu(as, BPF_MUL, draw, R0);
	}
	emit_stripe(emitter, counter, 0);
	asm_load_member(as, R1, R_STRIPE, struct stripe, threshold);
	asm_jump(as, when ? BPF_JLE : BPF_JGT, draw, R1, target);
}

void emit_store_max(struct assembler *as, size_t offset)
{
	struct label kept = asm_label(as);

	asm_load(as, 4, R1, R2, (int)offset);
	asm_jump(as, BPF_JLE, R3, R1, kept);
	asm_store(as, 4, R2, (int)offset, R3);
	asm_place(as, kept);
}

void emit_draws(struct emitter *emitter, struct label pass)
{
	const struct program_spec *spec = emitter->spec;
	struct assembler *as = &emitter->as;
	struct label drawn = asm_label(as);
	size_t drawing = 0;

	for (size_t i = 0; i < spec->counter_count; i++)
		drawing += scan_spec_samples(spec->counters[i].scan_spec);
	if (!drawing)
		return;
	emitter->type->load_length(emitter);
	emit_random(as);
	asm_constant(as, R1, RANDOM_MULTIPLIER);
	asm_alu(as, BPF_MUL, R0, R1);
	asm_alu_imm(as, BPF_ADD, R0, 1);
	asm_store(as, 8, R2, offsetof(struct cpu_state, random), R0);
	emit_half_offset(as, sizeof(struct buffer_extent));
	asm_alu(as, BPF_MOV, R3, R_FRAME);
	emit_store_max(as, offsetof(struct cpu_state, largest[0].bytes));
	if (emitter->type->note_segments)
		emitter->type->note_segments(as, drawn);
	for (size_t i = 0; drawing == spec->counter_count && i < drawing; i++)
		emit_draw(emitter, &spec->counters[i], i + 1 < drawing, i + 1 < drawing ? drawn : pass);
	asm_place(as, drawn);
}

void emit_sample(struct emitter *emitter, const struct counter_spec *counter, struct label unsampled)
{
	emit_random(&emitter->as);
	emit_draw(emitter, counter, false, unsampled);
}
