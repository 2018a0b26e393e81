/* Puts a stub on an interface without displacing any other program: pinned, or for as long as this process lives. */
#pragma once

#include "userspace/kernel/attach/exit_cleanup.h"
#include "userspace/kernel/attach/tcx.h"
#include "userspace/kernel/bpffs.h"

/* What all of a process's hooks share. */
struct hook_context {
	const struct bpffs *bpffs; /* where they are pinned; NULL if they end with the process */
	struct tcx_peers peers;
	struct notices *notices;
};

/* Plain data, so that any process can act on a pinned one. Zeroed, it is none. */
struct hook {
	uint32_t handle; /* with the ifindex, names its pins and its filter */
	unsigned ifindex;
	enum hook_point point;
	bool filter;      /* clsact has it, and the pin is of its program; else the pin is of its link */
	bool plain;       /* as in struct stub */
	uint32_t program; /* the stub's id; 0 if the stub is an earlier version's, to be replaced */
	struct tcx_chain chain;
	/* Of one that is not pinned. */
	bool held;
	int link, state;
	struct exit_cleanup exit_cleanup;
};

/* Attaches nothing, so that the caller can first put it on record. */
struct hook hook_plan(const struct iface *iface, enum hook_point point, const struct stub *stub);
/* XDP is native or fails, saying why. At tc the stub goes first, through tcx where the kernel has it and clsact where
 * it has not. One that is not pinned may fork, so mark MADV_DONTFORK any mapping of a BPF map that is to be freed
 * before the hook is. After a failure, call hook_detach. */
bool hook_attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		 struct error *error);
/* Swaps the stub of a pinned tc hook in one step, so that no packet is missed. */
bool hook_replace_stub(struct hook_context *context, struct hook *hook, const struct stub *stub, struct error *error);
/* It has stopped running when this returns. Takes none, and one that was only planned. `local` says that the caller is
 * in the hook's network namespace: from another, a filter can be neither seen nor removed. */
void hook_detach(const struct hook_context *context, struct hook *hook, bool local);
/* Takes off every pinned link, whether or not it is on record. */
bool hook_unpin_all(const struct bpffs *bpffs, struct error *error);

struct hook_standing {
	enum {
		HOOK_FIRST,
		HOOK_IN_DOUBT, /* it may have been hidden for a time since the last check, or the check failed */
		HOOK_BEHIND,   /* a program that can hide packets runs before it */
		HOOK_STUCK,    /* likewise, and attaching again would not change that */
		HOOK_GONE,
	} place;
	char blocker[PROGRAM_TEXT_SIZE];
};

/* Takes the RTNL lock. */
struct hook_standing hook_check(struct hook_context *context, struct hook *hook, bool local);
/* Of a HOOK_MIRROR, as stub_discard_for. */
void hook_discard_for(const struct hook_context *context, const struct hook *hook, int64_t duration);
/* "native XDP", "tcx ingress", "clsact egress"... */
const char *hook_name(const struct hook *hook);

/* Fails for what rules XDP out before the driver is asked: only attaching tells whether that agrees. */
bool hook_xdp_possible(const struct iface *iface, enum hook_point point, struct error *error);
/* Whether tc hooks are links on this kernel. Takes any tc program, and attaches nothing. */
bool hook_has_tcx(int program);
