#include "userspace/kernel/attach/stub.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/attach/context_cast.h"
#include "userspace/kernel/maps/mapped_array.h"

void stub_loader_find_members(struct stub_loader *loader, const struct btf *btf)
{
	int extension = btf_types_constant(btf, "skb_ext_id", "SKB_EXT_SEC_PATH");
	char member[64];

	snprintf(member, sizeof member, "extensions->offset[%d]", extension);

	struct kernel_path chunk = btf_types_path(btf, "sk_buff", member);
	struct kernel_path flags = btf_types_path(btf, "sec_path", "ovec[0].flags");

	loader->kernel_structs = context_cast_find(btf);
	if (extension >= 0)
		loader->has_secpath = btf_types_flag(btf, "sk_buff", "active_extensions", 1 << extension);
	loader->skip_classify = btf_types_bit(btf, "sk_buff", "tc_skip_classify");
	if (chunk.steps && flags.steps)
		loader->secpath = (struct secpath_place){ .extensions = chunk.offsets[0],
							  .chunk = chunk.offsets[1],
							  .offload_flags = flags.offsets[0] };
}

static int create_state(const struct stub_spec *spec, struct error *error)
{
	int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "pktql_stub", sizeof(__u32), (__u32)spec->state_size, 1, NULL);
	int code = map < 0 ? map : bpf_map_update_elem(map, &(__u32){ 0 }, &spec->state, BPF_ANY);

	if (!code)
		return map;
	map_refused(-code, "the state of a hook", error);
	if (map >= 0)
		close(map);
	return -1;
}

static bool read_info(int program, struct bpf_prog_info *info)
{
	return !bpf_obj_get_info_by_fd(program, info, &(__u32){ sizeof *info });
}

/* Where the kernel allows, the routine runs only for the few packets that have `needed_if` set. That saves the others
 * its helper calls, each of which costs as much as counting a packet. */
static int load_routine(const struct stub_loader *loader, const struct stub_spec *spec, const int *maps,
			struct error *error)
{
	enum { TAIL_CALL_INSNS = 5 };
	uint32_t cast = loader->kernel_structs.cast;
	struct bpf_insn shortcut[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = R6, .src_reg = R1 },
		{ .code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_KFUNC_CALL, .imm = (int32_t)cast },
		{ .code = BPF_LDX | BPF_MEM | BPF_B,
		  .dst_reg = R0,
		  .src_reg = R0,
		  .off = (int16_t)spec->needed_if.offset },
		{ .code = BPF_JMP | BPF_JSET, .dst_reg = R0, .imm = spec->needed_if.mask, .off = TAIL_CALL_INSNS },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = R1, .src_reg = R6 },
		{ .code = BPF_LD | BPF_DW | BPF_IMM,
		  .dst_reg = R2,
		  .src_reg = BPF_PSEUDO_MAP_IDX,
		  .imm = STUB_MAP_PROG_ARRAY },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = R3, .imm = 0 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = R1, .src_reg = R6 },
	};
	struct code prefix = { .insns = shortcut, .count = cast && spec->needed_if.mask ? LENGTH(shortcut) : 0 };

	return linker_load_routine(loader->linker, spec->routine, prefix, spec->name, spec->type, maps, error);
}

bool stub_load(struct stub *stub, const struct stub_loader *loader, const struct stub_spec *spec, int prog_array,
	       struct error *error)
{
	struct bpf_prog_info info = { 0 };

	*stub = (struct stub){ .program = -1, .state = spec->routine ? create_state(spec, error) : -1 };
	if (stub->state >= 0)
		stub->program = load_routine(
			loader, spec, (int[]){ [STUB_MAP_PROG_ARRAY] = prog_array, [STUB_MAP_STATE] = stub->state },
			error);
	stub->plain = !spec->routine || (stub->program == -EINVAL && spec->optional);
	if (stub->plain)
		stub->program = linker_load_plain_stub(prog_array, spec->name, spec->type, error);
	if (stub->program >= 0 && !read_info(stub->program, &info))
		error_system(error, errno, "cannot learn the id of a BPF program");
	stub->id = info.id;
	if (!stub->id)
		stub_close(stub);
	return stub->id;
}

void stub_close(const struct stub *stub)
{
	if (stub->program >= 0)
		close(stub->program);
	if (stub->state >= 0)
		close(stub->state);
}

bool stub_identify(uint32_t id, char text[PROGRAM_TEXT_SIZE])
{
	struct bpf_prog_info info = { 0 };
	int program = bpf_prog_get_fd_by_id(id);

	if (program >= 0) {
		read_info(program, &info);
		close(program);
	}

	bool ours = !strcmp(info.name, STUB_NAME) || !strcmp(info.name, MIRROR_STUB_NAME);

	snprintf(text, PROGRAM_TEXT_SIZE, "%sprogram %s%s(id %u)", ours ? "another pktql's " : "", info.name,
		 *info.name ? " " : "", id);
	return ours;
}
