/* A stub is the small program that a hook runs. It tail-calls the generated program through a program array, and passes
 * the packet on if the array is empty. So the generated program can be replaced without involving the driver, which may
 * reset the link when a hook's own program changes. */
#pragma once

#include "userspace/kernel/btf_types.h"
#include "userspace/kernel/linker.h"

/* Other pktql processes, of any version, recognise a stub by these names. */
#define STUB_NAME "pktql_stub"
#define MIRROR_STUB_NAME "pktql_mirror"

/* Where a hook runs. The numbers are stored in the hooks file. */
enum hook_point {
	HOOK_XDP,
	HOOK_TC_IN,
	HOOK_TC_OUT,
	HOOK_MIRROR, /* XDP that may discard what it has counted */
	HOOK_POINT_LIMIT,
};

struct stub_loader {
	struct linker *linker;
	struct kernel_structs kernel_structs;
	/* Where these are in the kernel's structs. Zeroed if its BTF does not say. */
	struct kernel_bit skip_classify, has_secpath;
	struct secpath_place secpath;
};

void stub_loader_find_members(struct stub_loader *loader, const struct btf *btf);

struct stub_spec {
	const struct program_type *type;
	const char *name;
	const char *routine;         /* of bpf/stubs.bpf.h; NULL for the plain stub, which only makes the tail call */
	bool optional;               /* use the plain stub if the kernel lacks a helper that the routine calls */
	struct kernel_bit needed_if; /* of struct sk_buff: without this bit the routine only makes the tail call */
	union {
		struct ingress_state ingress;
		struct egress_state egress;
		struct mirror_state mirror;
	} state; /* what the routine's map starts with */
	size_t state_size;
};

struct stub {
	int program;
	int state;   /* its map, or -1 */
	uint32_t id; /* the program's */
	bool plain;  /* it only makes the tail call, so it counts a packet again on a second pass */
};

bool stub_load(struct stub *stub, const struct stub_loader *loader, const struct stub_spec *spec, int prog_array,
	       struct error *error);
void stub_close(const struct stub *stub);

enum { PROGRAM_TEXT_SIZE = 64 };

/* Describes any loaded program for a message: "program cil_from_netdev (id 12)". Reading the name needs CAP_SYS_ADMIN;
 * without it only the id is given. Returns whether the program is known to be a stub. */
bool stub_identify(uint32_t id, char text[PROGRAM_TEXT_SIZE]);
