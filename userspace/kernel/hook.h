/* Puts a program on an interface for as long as this process lives, without displacing any other. */
#pragma once

#include "userspace/kernel/iface.h"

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
