#include "userspace/kernel/attach/context_cast.h"

#include <bpf/bpf.h>
#include <unistd.h>

/* A kernel that has the function still refuses to call it without a JIT compiler. */
static bool can_read(const struct kernel_structs *structs)
{
	const struct bpf_insn insns[] = {
		{ .code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_KFUNC_CALL, .imm = (int)structs->cast },
		{ .code = BPF_LDX | BPF_MEM | BPF_B, .off = (__s16)structs->xdp_has_frags.offset },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_XDP, "pktql_probe", "Dual MIT/GPL", insns,
				    sizeof insns / sizeof *insns, NULL);

	if (program >= 0)
		close(program);
	return program >= 0;
}

struct kernel_structs context_cast_find(const struct btf *btf)
{
	int cast = btf ? btf__find_by_name_kind(btf, "bpf_cast_to_kern_ctx", BTF_KIND_FUNC) : -1;
	int has_frags = btf_types_constant(btf, "xdp_buff_flags", "XDP_FLAGS_HAS_FRAGS");
	struct kernel_structs structs = { .cast = (__u32)cast,
					  .xdp_has_frags = btf_types_flag(btf, "xdp_buff", "flags", has_frags) };

	return cast > 0 && can_read(&structs) ? structs : (struct kernel_structs){ 0 };
}
