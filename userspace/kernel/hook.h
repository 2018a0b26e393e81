/* Puts a program on an interface without displacing any other: for as long as this process lives, or pinned. */
#pragma once

#include "userspace/kernel/iface.h"
#include "userspace/kernel/runtime.h"

enum hook_point { HOOK_XDP, HOOK_TC_IN, HOOK_TC_OUT };

struct hook;

/* XDP is native or fails, saying why. At tc the program goes first, through tcx where the kernel has it and clsact
 * where it has not. The program must pass every packet on: XDP_PASS, or -1 at tc. May fork, so call it with one
 * thread, and mark MADV_DONTFORK any mapping of a BPF map that is to be freed before the hook is. */
struct hook *hook_attach(const struct iface *iface, enum hook_point point, int program, struct notices *notices,
			 struct error *error);
/* False once the interface has been deleted, or the program taken off it by someone else. */
bool hook_holds(const struct hook *hook);
/* "native XDP", "tcx ingress", "clsact egress"... */
const char *hook_name(const struct hook *hook);
/* Takes NULL too. */
void hook_detach(struct hook *hook);

/* Fails for what rules XDP out before the driver is asked: only attaching tells whether that agrees. */
bool hook_xdp_possible(const struct iface *iface, struct error *error);
/* Whether tc hooks are links on this kernel. Takes any tc program, and attaches nothing. */
bool hook_has_tcx(int program);
/* Whether the loader should leave XDP alone under `auto`, and then why. `promiscuous` says that it is about to be. */
bool hook_prefers_tc(const struct iface *iface, bool promiscuous, struct error *why);

/* A hook that outlives the process, as plain data for any process to act on. Zeroed, it is none. */
struct pinned_hook {
	uint32_t handle; /* with the ifindex, names its pin and its filter */
	unsigned ifindex;
	enum hook_point point;
	bool filter; /* clsact has it, and the pin is of its program; else the pin is of its link */
};

/* Attaches nothing, so that the caller can first put it on record. */
struct pinned_hook hook_plan_pinned(const struct iface *iface, enum hook_point point, int program);
/* As hook_attach, but never forks. */
bool hook_pin(const struct runtime *runtime, const struct pinned_hook *hook, const struct iface *iface, int program,
	      struct notices *notices, struct error *error);
/* `local` says that the caller is in the hook's network namespace. From another a filter can be neither seen nor
 * removed, and is taken to hold. */
bool hook_pinned_holds(const struct runtime *runtime, const struct pinned_hook *hook, bool local);
/* It has stopped running when this returns. Takes none, and one that was only planned. */
void hook_unpin(const struct runtime *runtime, struct pinned_hook *hook, bool local);
/* Takes off every pinned link, whether or not it is on record. */
bool hook_unpin_all(const struct runtime *runtime, struct error *error);
const char *hook_pinned_name(const struct pinned_hook *hook);
