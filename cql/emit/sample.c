/* Code that decides which frames a sampling table takes. */
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

/* Leaves the random state's address in r2. */
static void emit_cpu_rng_address(struct assembler *as)
{
	asm_alu(as, BPF_MOV, R1, R_WHICH);
	asm_alu_imm(as, BPF_RSH, R1, 1);
	asm_scale(as, R1, sizeof(struct cpu_rng));
	asm_map_value(as, R2, MAP_CONTROL, offsetof(struct control, dice));
	asm_alu(as, BPF_ADD, R2, R1);
}

/* And its number in r0. */
static void emit_cpu_rng(struct assembler *as)
{
	emit_cpu_rng_address(as);
	asm_load_member(as, R0, R2, struct cpu_rng, state);
}

void emit_half_offset(struct assembler *as, size_t item_size)
{
	asm_alu(as, BPF_MOV, R1, R_WHICH);
	asm_alu_imm(as, BPF_AND, R1, 1);
	asm_scale(as, R1, item_size);
	asm_alu(as, BPF_ADD, R2, R1);
}

void emit_coalesced_span(struct assembler *as)
{
	emit_cpu_rng_address(as);
	emit_half_offset(as, sizeof(struct time_span));
	asm_alu_imm(as, BPF_ADD, R2, offsetof(struct cpu_rng, coalesced));
}

/* With the random state's number in r0, which it keeps, jumps if whether the counter draws the frame is `when`. */
static void emit_draw(struct emitter *emitter, const struct counter_spec *counter, bool when, struct label target)
{
	struct assembler *as = &emitter->as;
	enum reg draw = counter->lower->sample.lot ? R2 : R0;

	if (draw != R0) {
		asm_constant(as, draw, (int64_t)lower_salt(counter->lower));
		asm_alu(as, BPF_MUL, draw, R0);
	}
	emit_stripe(emitter, counter, 0);
	asm_load_member(as, R1, R_STRIPE, struct stripe, threshold);
	asm_jump(as, when ? BPF_JLE : BPF_JGT, draw, R1, target);
}

/* With r2 at this half's extent, raises one of its members to r3. */
static void emit_raise(struct assembler *as, size_t offset)
{
	struct label kept = asm_label(as);

	asm_load(as, 4, R1, R2, (int)offset);
	asm_jump(as, BPF_JLE, R3, R1, kept);
	asm_store(as, 4, R2, (int)offset, R3);
	asm_place(as, kept);
}

/* Leaves in r7 the length of the frame, over all of its buffers. The helper that gives it costs more than all the rest
 * of an undrawn frame, so it is not asked if a first buffer of ordinary size holds a whole IP packet. */
static void emit_xdp_frame_length(struct assembler *as)
{
	struct label ipv6 = asm_label(as), claimed = asm_label(as), ask = asm_label(as), known = asm_label(as);

	asm_load_member(as, R2, R_CONTEXT, struct xdp_md, data);
	asm_load_member(as, R_FRAME, R_CONTEXT, struct xdp_md, data_end);
	asm_alu(as, BPF_MOV, R1, R2);
	asm_alu_imm(as, BPF_ADD, R1, ETH_HLEN + IPV4_HEADER);
	asm_jump(as, BPF_JGT, R1, R_FRAME, ask);
	asm_alu(as, BPF_SUB, R_FRAME, R2);
	asm_load(as, 2, R1, R2, offsetof(struct ethhdr, h_proto));
	asm_jump_imm(as, BPF_JNE, R1, htons(ETH_P_IP), ipv6);
	asm_load(as, 2, R3, R2, ETH_HLEN + offsetof(struct iphdr, tot_len));
	asm_convert(as, BPF_TO_BE, R3, 2);
	asm_place(as, claimed);
	asm_alu_imm(as, BPF_ADD, R3, ETH_HLEN);
	asm_jump(as, BPF_JGT, R3, R_FRAME, ask);
	asm_jump_imm(as, BPF_JGT, R_FRAME, ETH_FRAME_LEN, ask);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, ipv6);
	asm_jump_imm(as, BPF_JNE, R1, htons(ETH_P_IPV6), ask);
	asm_load(as, 2, R3, R2, ETH_HLEN + offsetof(struct ip6_hdr, ip6_plen));
	asm_convert(as, BPF_TO_BE, R3, 2);
	asm_alu_imm(as, BPF_ADD, R3, IPV6_HEADER);
	asm_goto(as, claimed);
	asm_place(as, ask);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_helper(as, BPF_FUNC_xdp_get_buff_len);
	asm_alu(as, BPF_MOV, R_FRAME, R0);
	asm_goto(as, known);
	as->cold = false;
}

/* With the random state's address in r2, and the frame's length in r7. A super-packet from a virtual machine has a
 * segment size and no count. A long buffer with neither may be coalesced TCP, which the routines must see even if no
 * table draws it.
 */
static void emit_extent(struct emitter *emitter, struct label examined)
{
	struct assembler *as = &emitter->as;
	struct label segmented = asm_label(as), counted = asm_label(as), done = asm_label(as);

	emit_half_offset(as, sizeof(struct extent));
	asm_alu(as, BPF_MOV, R3, R_FRAME);
	emit_raise(as, offsetof(struct cpu_rng, largest[0].bytes));
	if (emitter->spec->variant.xdp)
		return;
	asm_load_member(as, R4, R_CONTEXT, struct __sk_buff, gso_size);
	asm_jump_imm(as, BPF_JNE, R4, 0, segmented);
	asm_jump_imm(as, BPF_JGT, R_FRAME, ETH_FRAME_LEN, examined);
	asm_place(as, done);

	as->cold = true;
	asm_place(as, segmented);
	asm_load_member(as, R3, R_CONTEXT, struct __sk_buff, gso_segs);
	asm_jump_imm(as, BPF_JNE, R3, 0, counted);
	asm_alu(as, BPF_MOV, R3, R_FRAME);
	asm_alu(as, BPF_DIV, R3, R4);
	asm_alu_imm(as, BPF_ADD, R3, 1);
	asm_place(as, counted);
	emit_raise(as, offsetof(struct cpu_rng, largest[0].segments));
	asm_goto(as, done);
	as->cold = false;
}

void emit_draws(struct emitter *emitter, struct label pass)
{
	const struct program_spec *spec = emitter->spec;
	struct assembler *as = &emitter->as;
	struct label drawn = asm_label(as);
	size_t drawing = 0;

	for (size_t i = 0; i < spec->counter_count; i++)
		drawing += lower_draws(spec->counters[i].lower);
	if (!drawing)
		return;
	if (spec->variant.xdp)
		emit_xdp_frame_length(as);
	else
		asm_load_member(as, R_FRAME, R_CONTEXT, struct __sk_buff, len);
	emit_cpu_rng(as);
	asm_constant(as, R1, CPU_RNG_MULTIPLIER);
	asm_alu(as, BPF_MUL, R0, R1);
	asm_alu_imm(as, BPF_ADD, R0, 1);
	asm_store(as, 8, R2, offsetof(struct cpu_rng, state), R0);
	emit_extent(emitter, drawn);
	for (size_t i = 0; drawing == spec->counter_count && i < drawing; i++)
		emit_draw(emitter, &spec->counters[i], i + 1 < drawing, i + 1 < drawing ? drawn : pass);
	asm_place(as, drawn);
}

void emit_sample(struct emitter *emitter, const struct counter_spec *counter, struct label undrawn)
{
	emit_cpu_rng(&emitter->as);
	emit_draw(emitter, counter, false, undrawn);
}
