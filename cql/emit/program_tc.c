/* The tc program type, for tcx and clsact alike. Its context is struct __sk_buff, which may hold many segments. */
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <netinet/in.h>

#include "cql/emit/emitter.h"

/* A GSO packet takes the slow path. The length of a buffer lacks the 4 bytes of a tag that the kernel holds apart. */
static void load_frame(struct assembler *as, struct label slow_path)
{
	asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, gso_size);
	asm_jump_imm(as, BPF_JNE, R1, 0, slow_path);
	asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, vlan_present);
	asm_load_member(as, R2, R_CONTEXT, struct __sk_buff, len);
	asm_scale(as, R1, VLAN_TAG_SIZE);
	asm_alu(as, BPF_ADD, R1, R2);
	asm_jump_imm(as, BPF_JGT, R1, UINT16_MAX, slow_path);
	asm_store(as, 4, FP, STACK_LEN, R1);
	asm_load_member(as, R_FRAME, R_CONTEXT, struct __sk_buff, data);
	asm_load_member(as, R2, R_CONTEXT, struct __sk_buff, data_end);
}

static void store_stripped_tag(struct assembler *as)
{
	struct label done = asm_label(as);

	asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, vlan_present);
	asm_jump_imm(as, BPF_JEQ, R1, 0, done);
	asm_store(as, 1, FP, STACK_HAS_VLAN, R1);
	asm_load_member(as, R1, R_CONTEXT, struct __sk_buff, vlan_tci);
	asm_alu_imm(as, BPF_AND, R1, 0xfff);
	asm_store(as, 2, FP, STACK_VLAN, R1);
	asm_place(as, done);
}

/* TCP that is longer than the MTU may be several segments that the NIC merged, so it takes the slow path. */
static void check_fast_length(struct emitter *emitter, struct frame_offsets offsets, struct label slow_path)
{
	struct assembler *as = &emitter->as;
	struct label large = asm_label(as), known = asm_label(as);
	int uncounted = offsets.before_ip_length - offsets.network;

	asm_jump_imm(as, BPF_JGT, R3, ETH_DATA_LEN - uncounted, large);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, large);
	asm_jump_imm(as, BPF_JNE, R4, IPPROTO_TCP, known);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_constant(as, R2, 0);
	asm_store(as, 4, FP, STACK_MTU, R2);
	asm_alu(as, BPF_MOV, R3, FP);
	asm_alu_imm(as, BPF_ADD, R3, STACK_MTU);
	asm_constant(as, R4, 0);
	asm_constant(as, R5, 0);
	asm_helper(as, BPF_FUNC_check_mtu);
	asm_load(as, 4, R1, FP, STACK_MTU);
	emit_value(as, ASSUMED(emitter->shape, ip_len), R2);
	asm_jump(as, BPF_JGT, R2, R1, slow_path);
	asm_goto(as, known);
	as->cold = false;
}

static void load_length(struct emitter *emitter)
{
	asm_load_member(&emitter->as, R_FRAME, R_CONTEXT, struct __sk_buff, len);
}

/* A GSO packet from a virtual machine has a segment size but no count. A long packet with neither may be coalesced TCP,
 * which only the parser can tell. */
static void note_segments(struct assembler *as, struct label parse)
{
	struct label segmented = asm_label(as), counted = asm_label(as), done = asm_label(as);

	asm_load_member(as, R4, R_CONTEXT, struct __sk_buff, gso_size);
	asm_jump_imm(as, BPF_JNE, R4, 0, segmented);
	asm_jump_imm(as, BPF_JGT, R_FRAME, ETH_FRAME_LEN, parse);
	asm_place(as, done);

	as->cold = true;
	asm_place(as, segmented);
	asm_load_member(as, R3, R_CONTEXT, struct __sk_buff, gso_segs);
	asm_jump_imm(as, BPF_JNE, R3, 0, counted);
	asm_alu(as, BPF_MOV, R3, R_FRAME);
	asm_alu(as, BPF_DIV, R3, R4);
	asm_alu_imm(as, BPF_ADD, R3, 1);
	asm_place(as, counted);
	emit_store_max(as, offsetof(struct cpu_state, largest[0].segments));
	asm_goto(as, done);
	as->cold = false;
}

/* The link type, and where count_skb records the times at which it had to estimate a number of segments. */
static void load_slow_path_arguments(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;

	emit_coalesced_span(as);
	asm_constant(as, R3, emitter->spec->target.link);
	asm_alu(as, BPF_MOV, R4, R2);
}

const struct program_type tc_program_type = {
	.name = "tc",
	.kernel_type = BPF_PROG_TYPE_SCHED_CLS,
	.pass = TC_ACT_UNSPEC, /* on to the next program or filter */
	.entry = "pktql_tc",
	.slow_path = "count_skb",
	.ifindex_offset = offsetof(struct __sk_buff, ifindex),
	.load_frame = load_frame,
	.store_stripped_tag = store_stripped_tag,
	.check_fast_length = check_fast_length,
	.load_length = load_length,
	.note_segments = note_segments,
	.load_slow_path_arguments = load_slow_path_arguments,
};
