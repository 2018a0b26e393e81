/* Checks the order of the programs in a tcx chain.
 *
 * A program that runs before ours can end the chain, and so hide packets. Another pktql's stub never does, but only a
 * process with CAP_SYS_ADMIN can read a program's name to tell. So each pktql announces a stub to the others before it
 * attaches it. */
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
	uint64_t stubs;    /* a bit for each entry of `programs` that is some pktql's stub */
	uint32_t count;
	uint32_t programs[TCX_CHAIN_LIMIT]; /* their ids, in running order */
};

/* Where one program runs in its chain. */
struct tcx_position {
	bool present;
	uint32_t blocker; /* the first program before it that is no stub, or 0 */
	/* Since the last reading, an unknown program was added and removed, and may have run before it. */
	bool unexplained;
};

struct tcx_announcement {
	uint32_t magic, ifindex, point, program;
};

/* The announcements received from pktql processes. The newest overwrite the oldest. */
struct tcx_peers {
	int socket;
	size_t count;
	struct tcx_peer {
		struct tcx_announcement announced;
		/* The stub has been seen in its chain, or has been used to explain a change of revision. */
		bool accounted;
	} items[ANNOUNCEMENT_LIMIT];
	/* A mirror's stub is announced too, because it hides frames from tc. This is a queue of the indexes of such
	 * interfaces. */
	unsigned mirrors[256];
	size_t mirrors_heard, mirrors_taken;
};

/* It cannot fail. Without a socket nothing is received, which only makes more windows than necessary be marked
 * inexact. */
void tcx_peers_open(struct tcx_peers *peers);
void tcx_peers_close(struct tcx_peers *peers);
/* Reads the announcements that are waiting. */
void tcx_peers_listen(struct tcx_peers *peers);
bool tcx_peers_have_mirror(const struct tcx_peers *peers);
/* Takes the next interface index from `mirrors`, or returns 0. */
unsigned tcx_peers_take_mirror(struct tcx_peers *peers);
void tcx_peers_announce(const struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program);

/* Takes the RTNL lock. Returns an errno, or 0. */
int tcx_read(unsigned ifindex, enum hook_point point, struct tcx_chain *chain);
/* Finds where `program` runs, by comparing a new reading of the chain with the last. Fills in the new one's `stubs`. */
struct tcx_position tcx_compare(struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program,
				const struct tcx_chain *last, struct tcx_chain *chain);
