/* A stub is the small program that a hook runs. It tail-calls the first entry of a program array, and passes the packet
 * on if that is empty. Changing the entry never reaches the driver, as changing a hook's program may. */
#pragma once

#include "userspace/kernel/btf_types.h"
#include "userspace/kernel/linker.h"

/* Other runs, of other versions too, know a stub by these names. */
#define STUB_NAME "pktql_stub"
#define MIRROR_STUB_NAME "pktql_mirror"

/* The numbers are stored. */
enum hook_point { HOOK_XDP, HOOK_TC_IN, HOOK_TC_OUT, HOOK_MIRROR /* XDP that may discard what it has counted */ };

static inline bool hook_point_is_xdp(enum hook_point point)
{
	return point == HOOK_XDP || point == HOOK_MIRROR;
}

struct stub_loader {
	struct linker *linker;
	/* Zeroed if the kernel does not say where they are. */
	struct kernel_bit skip_classify;
	struct secpath_place secpath;
};

void stub_loader_find_members(struct stub_loader *loader, const struct btf *btf);

struct stub {
	int program;
	int state;   /* its map, or -1 */
	uint32_t id; /* the program's */
	bool plain;  /* it calls the program array for every packet, also for one that has come by before */
};

bool stub_load(struct stub *stub, const struct stub_loader *loader, int prog_array, enum hook_point point,
	       enum link link, struct error *error);
void stub_close(const struct stub *stub);
/* With the state of a mirror's stub: it discards frames for this many ns from now, and then stops by itself. */
void stub_discard_for(int state, int64_t duration);

enum { PROGRAM_TEXT_SIZE = 64 };

/* Any loaded program, for a message: "program cil_from_netdev (id 12)". The name takes CAP_SYS_ADMIN, and without it
 * the id has to do. Returns whether it is known to be a stub. */
bool stub_identify(uint32_t id, char text[PROGRAM_TEXT_SIZE]);
