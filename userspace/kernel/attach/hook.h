/* A hook is a stub that is attached to an interface, without displacing any other program. It is either pinned in the
 * bpffs, or held by this process and removed when the process ends. hook_kind.h has the ways to attach one. */
#pragma once

#include "userspace/kernel/attach/exit_cleanup.h"
#include "userspace/kernel/attach/tcx_order.h"
#include "userspace/kernel/bpffs.h"

/* What all of a process's hooks share. */
struct hook_context {
	const struct bpffs *bpffs; /* where they are pinned; NULL if they end with the process */
	struct tcx_peers peers;
	struct notices *notices;
};

/* A pinned hook is stored as it is in the hooks file, so that any process can act on it. Zeroed, it is no hook. */
struct hook {
	uint32_t handle; /* random. With the ifindex, it names the hook's pins and its filter. */
	unsigned ifindex;
	enum hook_point point;
	bool filter;      /* as in struct hook_kind. With the point, it identifies the kind. */
	bool plain;       /* as in struct stub */
	uint32_t program; /* the stub's id; 0 if the stub is an earlier version's, to be replaced */
	struct tcx_chain chain;
	/* The rest is only for a hook that this process holds. */
	bool held;
	int link, state; /* descriptors of the BPF link and of a mirror's state, or -1 */
	struct exit_cleanup exit_cleanup;
};

/* Loads the stub for a point. It will tail-call through `prog_array`. */
bool hook_load_stub(struct stub *stub, const struct stub_loader *loader, int prog_array, enum hook_point point,
		    enum link link, struct error *error);
/* Chooses the kind and the handle, but attaches nothing, so that the caller can record the hook first. */
struct hook hook_plan(const struct iface *iface, enum hook_point point, const struct stub *stub);
/* Attaches the stub ahead of any other program. For a hook that is not pinned this may fork, so use MADV_DONTFORK on
 * any mapped BPF map that must be freed before the hook is. After a failure, call hook_detach. */
bool hook_attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		 struct error *error);
/* Whether the hook runs an earlier version's stub, which hook_replace_stub can replace. */
bool hook_has_old_stub(const struct hook *hook);
/* Replaces the stub of a pinned hook atomically, so that no packet is missed. */
bool hook_replace_stub(struct hook_context *context, struct hook *hook, const struct stub *stub, struct error *error);
/* The stub has stopped running when this returns. It accepts a zeroed hook, and one that was only planned. `local` says
 * that the caller is in the hook's network namespace: from another, a filter can be neither seen nor removed. */
void hook_detach(const struct hook_context *context, struct hook *hook, bool local);
/* Detaches every pinned link, whether or not the hooks file lists it. */
bool hook_unpin_all(const struct bpffs *bpffs, struct error *error);

/* Where a hook runs among the programs on its interface. */
struct hook_position {
	enum {
		HOOK_FIRST,
		HOOK_IN_DOUBT, /* another program may have run before it since the last check, or the check failed */
		HOOK_BEHIND,   /* a program that can hide packets runs before it */
		HOOK_STUCK,    /* like HOOK_BEHIND, and attaching again would not help */
		HOOK_GONE,
	} place;
	char blocker[PROGRAM_TEXT_SIZE]; /* describes the program that runs before it */
};

/* Takes the RTNL lock. */
struct hook_position hook_check(struct hook_context *context, struct hook *hook, bool local);
/* "native XDP", "tcx ingress", "clsact egress"... */
const char *hook_name(const struct hook *hook);
/* As in struct hook_kind. False for a zeroed hook. */
bool hook_is_in_driver(const struct hook *hook);

/* Fails for whatever rules out XDP before the driver is asked. Only attaching shows whether the driver accepts it. */
bool hook_xdp_possible(const struct iface *iface, enum hook_point point, struct error *error);
/* Makes a HOOK_MIRROR discard frames for the next `duration` ns. */
void hook_discard_for(const struct hook_context *context, const struct hook *hook, int64_t duration);
/* Whether this kernel has tcx. `program` is any tc program, and is not attached. */
bool hook_has_tcx(int program);
