/* The XDP program type. Its context is struct xdp_md, and a frame may span several buffers. */
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "cql/emit/emitter.h"
#include "cql/plan/scan/fast_path.h"

static void load_frame(struct assembler *as, struct label slow_path)
{
	(void)slow_path;
	asm_load_member(as, R_FRAME, R_CONTEXT, struct xdp_md, data);
	asm_load_member(as, R2, R_CONTEXT, struct xdp_md, data_end);
}

/* Avoids calling bpf_xdp_get_buff_len. A frame has a second buffer only if the first is full or holds just headers. So
 * a buffer of ordinary size that holds some payload and ends where the IP packet ends is the whole frame. */
static void load_fast_length(struct assembler *as, struct frame_offsets offsets, struct label slow_path)
{
	struct label ask = asm_label(as), known = asm_label(as);

	asm_alu(as, BPF_SUB, R2, R_FRAME);
	asm_alu_imm(as, BPF_ADD, R3, offsets.before_ip_length);
	asm_jump(as, BPF_JNE, R2, R3, ask);
	asm_jump_imm(as, BPF_JGT, R2, ETH_FRAME_LEN, ask);
	asm_jump_imm(as, BPF_JEQ, R4, IPPROTO_UDP, known);
	asm_load(as, 1, R1, R_FRAME, offsets.transport + 12);
	asm_alu_imm(as, BPF_RSH, R1, 4);
	asm_alu_imm(as, BPF_LSH, R1, 2);
	asm_alu_imm(as, BPF_ADD, R1, offsets.transport);
	asm_jump(as, BPF_JLE, R2, R1, ask);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, ask);
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_helper(as, BPF_FUNC_xdp_get_buff_len);
	asm_jump_imm(as, BPF_JGT, R0, UINT16_MAX, slow_path);
	asm_alu(as, BPF_MOV, R2, R0);
	asm_goto(as, known);
	as->cold = false;
}

/* bpf_xdp_get_buff_len costs more than everything else that is done for an unsampled frame, so it is not called when a
 * first buffer of ordinary size holds a whole IP packet. */
static void load_length(struct assembler *as)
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
	asm_alu(as, BPF_MOV, R1, R_CONTEXT);
	asm_helper(as, BPF_FUNC_xdp_get_buff_len);
	asm_alu(as, BPF_MOV, R_FRAME, R0);
	asm_goto(as, known);
	as->cold = false;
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
	.load_fast_length = load_fast_length,
	.load_length = load_length,
};
