/* The XDP program type. Its context is struct xdp_md, and a frame may span several buffers. */
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

enum { UDP_HEADER = 8, LONGEST_TCP_HEADER = 60 };

static bool sees_buffers(const struct emitter *emitter)
{
	return emitter->spec->kernel_structs.xdp_has_frags.mask;
}

/* Jumps to `several` if the frame has more than one buffer. Changes every scratch register. */
static void emit_buffers_test(struct emitter *emitter, struct label several)
{
	const struct kernel_structs *structs = &emitter->spec->kernel_structs;
	struct assembler *as = &emitter->as;

	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_kernel_call(as, structs->cast);
	asm_load(as, 1, R0, R0, structs->xdp_has_frags.offset);
	asm_jump_imm(as, BPF_JSET, R0, structs->xdp_has_frags.mask, several);
}

/* Loads the frame's length into r0. */
static void emit_length_call(struct assembler *as)
{
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_helper(as, BPF_FUNC_xdp_get_buff_len);
}

static void load_frame(struct assembler *as, struct label slow_path)
{
	asm_load_member(as, R_FRAME, R_CONTEXT, struct xdp_md, data);
	asm_load_member(as, R2, R_CONTEXT, struct xdp_md, data_end);
	asm_alu(as, BPF_MOV, R1, R2);
	asm_alu(as, BPF_SUB, R1, R_FRAME);
	asm_jump_imm(as, BPF_JGT, R1, UINT16_MAX, slow_path);
	asm_store(as, 4, FP, STACK_LEN, R1);
}

/* For a kernel that does not show the number of buffers. A frame has a second one only if the first is full or holds
 * just headers. So a buffer of ordinary size that holds some payload and ends where the IP packet ends is the whole
 * frame. Jumps to `unsure` for any other. */
static void emit_whole_packet_test(struct assembler *as, struct frame_offsets offsets, struct label unsure)
{
	struct label whole = asm_label(as);

	asm_alu(as, BPF_SUB, R2, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R3, offsets.before_ip_length);
	asm_jump(as, BPF_JNE, R2, R3, unsure);
	asm_jump_imm(as, BPF_JGT, R2, ETH_FRAME_LEN, unsure);
	asm_jump_imm(as, BPF_JGT, R2, offsets.transport + LONGEST_TCP_HEADER, whole);
	asm_jump_imm(as, BPF_JNE, R4, IPPROTO_UDP, unsure);
	asm_jump_imm(as, BPF_JLE, R2, offsets.transport + UDP_HEADER, unsure);
	asm_place(as, whole);
}

static void check_fast_length(struct emitter *emitter, struct frame_offsets offsets, struct label slow_path)
{
	struct assembler *as = &emitter->as;
	struct label ask = asm_label(as), known = asm_label(as);

	if (sees_buffers(emitter))
		emit_buffers_test(emitter, ask);
	else
		emit_whole_packet_test(as, offsets, ask);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, ask);
	emit_length_call(as);
	asm_jump_imm(as, BPF_JGT, R0, UINT16_MAX, slow_path);
	asm_store(as, 4, FP, STACK_LEN, R0);
	asm_goto(as, known);
	as->cold = false;
}

/* Loads the length of any frame into r7. */
static void load_exact_length(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;
	struct label ask = asm_label(as), known = asm_label(as);

	if (sees_buffers(emitter)) {
		emit_buffers_test(emitter, ask);
		asm_load_member(as, R1, R_CONTEXT, struct xdp_md, data);
		asm_load_member(as, R_FRAME, R_CONTEXT, struct xdp_md, data_end);
		asm_alu(as, BPF_SUB, R_FRAME, R1);
		asm_place(as, known);
		as->cold = true;
	}
	asm_place(as, ask);
	emit_length_call(as);
	asm_alu(as, BPF_MOV, R_FRAME, R0);
	if (as->cold)
		asm_goto(as, known);
	as->cold = false;
}

/* bpf_xdp_get_buff_len costs more than everything else that is done for an unsampled frame, so it is not called when a
 * first buffer of ordinary size holds a whole IP packet. */
static void load_length_by_ip_header(struct assembler *as)
{
	struct label ipv6 = asm_label(as), have_ip_length = asm_label(as), ask = asm_label(as), known = asm_label(as);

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
	asm_place(as, have_ip_length);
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
	asm_goto(as, have_ip_length);
	asm_place(as, ask);
	emit_length_call(as);
	asm_alu(as, BPF_MOV, R_FRAME, R0);
	asm_goto(as, known);
	as->cold = false;
}

static void load_length(struct emitter *emitter)
{
	if (sees_buffers(emitter))
		load_exact_length(emitter);
	else
		load_length_by_ip_header(&emitter->as);
}

static void load_slow_path_arguments(struct emitter *emitter)
{
	load_exact_length(emitter);
	asm_alu(&emitter->as, BPF_MOV, R3, R_FRAME);
}

const struct program_type xdp_program_type = {
	.name = "XDP",
	.kernel_type = BPF_PROG_TYPE_XDP,
	.attach_type = BPF_XDP,
	.load_flags = BPF_F_XDP_HAS_FRAGS,
	.pass = XDP_PASS,
	.entry = "pktql_xdp",
	.slow_path = "count_xdp",
	.ifindex_offset = offsetof(struct xdp_md, ingress_ifindex),
	.load_frame = load_frame,
	.check_fast_length = check_fast_length,
	.load_length = load_length,
	.load_slow_path_arguments = load_slow_path_arguments,
};
