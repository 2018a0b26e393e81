#include "userspace/kernel/attach/stub.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/kernel/maps/mapped_array.h"

union stub_state {
	struct mirror_state mirror;
	struct ingress_state ingress;
	struct egress_state egress;
};

void stub_loader_find_members(struct stub_loader *loader, const struct btf *btf)
{
	char member[64];

	snprintf(member, sizeof member, "extensions->offset[%d]",
		 kernel_types_constant(btf, "skb_ext_id", "SKB_EXT_SEC_PATH"));

	struct kernel_path chunk = kernel_types_path(btf, "sk_buff", member);
	struct kernel_path flags = kernel_types_path(btf, "sec_path", "ovec[0].flags");

	loader->skip_classify = kernel_types_bit(btf, "sk_buff", "tc_skip_classify");
	if (chunk.steps && flags.steps)
		loader->secpath = (struct secpath_place){ .extensions = chunk.offsets[0],
							  .chunk = chunk.offsets[1],
							  .offload_flags = flags.offsets[0] };
}

/* Of bpf/stubs.bpf.h; NULL where the plain stub does. */
static const char *routine_for(const struct stub_loader *loader, enum hook_point point, enum link link)
{
	if (point == HOOK_MIRROR)
		return "mirror_stub";
	if (point == HOOK_TC_OUT)
		return loader->skip_classify.mask ? "egress_stub" : NULL;
	/* An IPsec device sees its packets only once, decrypted. */
	return point == HOOK_TC_IN && link != LINK_TUNNEL && loader->secpath.extensions ? "ingress_stub" : NULL;
}

static int create_state(const struct stub_loader *loader, enum hook_point point, struct error *error)
{
	union stub_state state = { .ingress = { .secpath = loader->secpath } };
	size_t size = point == HOOK_MIRROR   ? sizeof state.mirror
		      : point == HOOK_TC_OUT ? sizeof state.egress
					     : sizeof state.ingress;
	int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "pktql_stub", sizeof(__u32), (__u32)size, 1, NULL);

	if (point == HOOK_TC_OUT)
		state.egress.skip_classify = loader->skip_classify;

	int code = map < 0 ? map : point == HOOK_MIRROR ? 0 : bpf_map_update_elem(map, &(__u32){ 0 }, &state, BPF_ANY);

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

bool stub_load(struct stub *stub, const struct stub_loader *loader, int prog_array, enum hook_point point,
	       enum link link, struct error *error)
{
	const char *routine = routine_for(loader, point, link);
	struct bpf_prog_info info = { 0 };

	*stub = (struct stub){ .program = -1, .state = routine ? create_state(loader, point, error) : -1 };
	if (stub->state >= 0)
		stub->program = linker_load_routine(
			loader->linker, routine, point == HOOK_MIRROR ? MIRROR_STUB_NAME : STUB_NAME,
			hook_point_is_xdp(point),
			(int[]){ [STUB_MAP_PROG_ARRAY] = prog_array, [STUB_MAP_STATE] = stub->state }, error);
	/* A kernel with no IPsec, or under lockdown, lacks a helper that the tc stubs call. */
	stub->plain = !routine || (stub->program == -EINVAL && point != HOOK_MIRROR);
	if (stub->plain)
		stub->program = linker_load_plain_stub(prog_array, STUB_NAME, hook_point_is_xdp(point), error);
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

void stub_discard_for(int state, int64_t duration)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	struct mirror_state lease = { .discard_until =
					      duration ? (__u64)(now.tv_sec * SECOND + now.tv_nsec + duration) : 0 };

	bpf_map_update_elem(state, &(__u32){ 0 }, &lease, BPF_ANY);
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
