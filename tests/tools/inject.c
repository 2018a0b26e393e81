/* inject PROGRAM_ID IFACE [--vlan=ID] [--split]: puts frames through a loaded XDP or tc program with BPF_PROG_TEST_RUN,
 * as if they had crossed that interface. Nothing reaches a link. Each frame on stdin follows its length, four bytes in
 * host order.
 *
 * With --vlan, at tc, each has one more tag, which the kernel holds outside the frame. With --split the first buffer
 * ends somewhere in the headers, if the kernel's test runs can do that.
 *
 * Fails unless the program passes every frame on unchanged. */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FRAME_LIMIT = 1 << 16, SPLIT_RANGE = 83 };

struct target {
	int program;
	bool xdp, splits;
	__u32 ifindex;
};

static struct target find_target(const char *id, const char *iface)
{
	struct target target = { .program = bpf_prog_get_fd_by_id(strtoul(id, NULL, 10)) };
	struct bpf_prog_info info = { 0 };
	__u32 size = sizeof info;

	if (target.program < 0 || bpf_obj_get_info_by_fd(target.program, &info, &size))
		err(1, "program %s", id);
	target.xdp = info.type == BPF_PROG_TYPE_XDP;
	target.ifindex = if_nametoindex(iface);
	if (!target.ifindex)
		err(1, "%s", iface);
	return target;
}

/* A test run's context cannot hold a tag, so this loads a program that adds one and then tail-calls `program`. */
static int load_tagger(int program, int vlan)
{
	int array = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "tagged", sizeof(int), sizeof(int), 1, NULL);
	const struct bpf_insn insns[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_6, .src_reg = BPF_REG_1 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = htons(ETH_P_8021Q) },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = vlan },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_skb_vlan_push },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_6 },
		{ .code = BPF_LD | BPF_DW | BPF_IMM, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = array },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = 0 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = TC_ACT_SHOT },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int tagger = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "tagger", "Dual MIT/GPL", insns,
				   sizeof insns / sizeof *insns, NULL);

	if (tagger < 0 || bpf_map_update_elem(array, &(int){ 0 }, &program, BPF_ANY))
		err(1, "cannot load the program that adds a tag");
	return tagger;
}

/* `first_buffer` is the size of that, or 0 to leave it to the kernel. */
static void inject(const struct target *target, const __u8 *frame, __u32 length, __u32 first_buffer)
{
	__u8 after[FRAME_LIMIT];
	struct xdp_md xdp = { .data_end = first_buffer ? first_buffer : length, .ingress_ifindex = target->ifindex };
	struct __sk_buff skb = { .ifindex = target->ifindex, .data_end = first_buffer };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = length, .data_out = after,
		    .data_size_out = sizeof after, .ctx_in = &skb, .ctx_size_in = sizeof skb);

	if (target->xdp) {
		run.ctx_in = &xdp;
		run.ctx_size_in = sizeof xdp;
	}
	if (bpf_prog_test_run_opts(target->program, &run)) {
		if (errno != EINVAL || !first_buffer)
			err(1, "a test run of %u bytes", length);
		inject(target, frame, length, 0);
		return;
	}
	if ((int)run.retval != (target->xdp ? XDP_PASS : TC_ACT_UNSPEC))
		errx(1, "a frame of %u bytes got the verdict %d", length, (int)run.retval);
	if (run.data_size_out != length || memcmp(frame, after, length) != 0)
		errx(1, "a frame of %u bytes was changed", length);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: inject PROGRAM_ID IFACE [--vlan=ID] [--split] <FRAMES");

	struct target target = find_target(argv[1], argv[2]);
	__u8 frame[FRAME_LIMIT];
	__u32 length;

	for (char **option = argv + 3; *option; option++) {
		if (!strncmp(*option, "--vlan=", strlen("--vlan=")))
			target.program = load_tagger(target.program, (int)strtol(strchr(*option, '=') + 1, NULL, 10));
		else if (!strcmp(*option, "--split"))
			target.splits = true;
		else
			errx(2, "unknown option %s", *option);
	}
	for (__u32 count = 0; fread(&length, sizeof length, 1, stdin) == 1; count++) {
		if (length > sizeof frame || fread(frame, 1, length, stdin) != length)
			errx(1, "a frame on stdin is cut or too long");
		inject(&target, frame, length, target.splits ? MIN(length, ETH_HLEN + count % SPLIT_RANGE) : 0);
	}
	return 0;
}
