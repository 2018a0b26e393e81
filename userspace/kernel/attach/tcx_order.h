/* The order of the programs on one side of an interface, on kernels with tcx.
 *
 * A program that runs before ours can end the chain, and so hide packets. Another pktql's stub never does, but only a
 * process with CAP_SYS_ADMIN can read a program's name. So each pktql announces a stub to the others before it attaches
 * it. */
#pragma once

#include "userspace/kernel/attach/stub.h"

/* From Linux 6.6, and so missing from the oldest headers that we build with. */
enum { ATTACH_TCX_INGRESS = 46, ATTACH_TCX_EGRESS = 47, ATTACH_BEFORE = 1 << 3 };

static inline int tcx_attach_type(enum hook_point point)
{
	return point == HOOK_TC_IN ? ATTACH_TCX_INGRESS : ATTACH_TCX_EGRESS;
}

enum { TCX_CHAIN_LIMIT = 64, ANNOUNCEMENT_LIMIT = 4096 };

/* Plain data, so that it can be stored with a pinned hook. Zeroed, it has not been read. */
struct tcx_chain {
	uint64_t revision; /* the kernel raises it by one for each program that it adds, removes or replaces */
	uint64_t stubs;    /* a bit for each place that holds some pktql's stub */
	uint32_t count;
	uint32_t programs[TCX_CHAIN_LIMIT]; /* their ids, in running order */
};

/* Where one program stands in its chain. */
struct tcx_position {
	bool present;
	uint32_t blocker; /* the first program before it that is no stub, or 0 */
	bool unexplained; /* since the last reading some program came and went, which may have run before it */
};

struct tcx_announcement {
	uint32_t magic, ifindex, point, program;
};

/* What has been heard, the oldest giving way. */
struct tcx_peers {
	int socket;
	size_t count;
	struct tcx_peer {
		struct tcx_announcement announced;
		bool accounted; /* it has been seen in its chain, or taken to have come and gone */
	} items[ANNOUNCEMENT_LIMIT];
	/* A mirror's stub is announced too, as it hides frames from tc. These are the indexes of its interfaces. */
	unsigned mirrors[256];
	size_t mirrors_heard, mirrors_taken;
};

/* Without its socket a process hears nothing, and so only marks more windows than it need. */
void tcx_peers_open(struct tcx_peers *peers);
void tcx_peers_close(struct tcx_peers *peers);
/* Empties the socket. */
void tcx_peers_listen(struct tcx_peers *peers);
bool tcx_peers_have_mirror(const struct tcx_peers *peers);
/* The next of them, or 0. */
unsigned tcx_peers_take_mirror(struct tcx_peers *peers);
void tcx_peers_announce(const struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program);

/* Takes the RTNL lock. Returns an errno, or 0. */
int tcx_read(unsigned ifindex, enum hook_point point, struct tcx_chain *chain);
/* Compares a new reading with the last, and fills in its `stubs`. */
struct tcx_position tcx_compare(struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program,
				const struct tcx_chain *last, struct tcx_chain *chain);
