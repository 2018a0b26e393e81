/* A kind of hook is one way of having the kernel run a stub: native XDP, a tcx link or a clsact filter. Each kind is a
 * struct hook_kind in a file of its own, listed in hook_kinds. */
#pragma once

#include "userspace/kernel/attach/hook.h"

/* A program array that the stubs of some kind call through, and the frames that its program is generated for. */
struct prog_array_spec {
	const char *pin; /* its name in the bpffs, which must not change between versions */
	unsigned points; /* a bit for each hook_point that uses it */
	enum link link;
	enum direction direction;
};

struct hook_kind {
	const char *names[HOOK_POINT_LIMIT]; /* for `status`, at each point that it serves; NULL at the others */
	const struct program_type *program_type;
	const struct prog_array_spec *prog_arrays; /* ends with a NULL pin. Kinds may share one list. */
	bool filter;             /* it is a tc filter, which netlink reports on and only its own namespace can remove */
	bool in_driver;          /* it runs in the NIC's driver: before GRO, and on each member of a bond */
	bool needs_tcx_revision; /* the device probe notices its changes only if it can read tcx's revision */

	/* Optional. Whether this kernel has the kind. It may try `program`, but attaches nothing. */
	bool (*is_supported)(int program);
	/* Optional. Fails, with the reason, if the interface is known not to take the hook. */
	bool (*fits)(const struct iface *iface, enum hook_point point, struct error *error);
	/* Optional. Replaces the plain stub in `spec` with one that does more. */
	void (*choose_stub)(const struct stub_loader *loader, enum hook_point point, enum link link,
			    struct stub_spec *spec);

	/* These do what hook.h says of the functions with the same names. */
	bool (*attach)(struct hook_context *context, struct hook *hook, const struct iface *iface,
		       const struct stub *stub, struct error *error);
	void (*detach)(const struct hook_context *context, struct hook *hook, bool local);
	struct hook_position (*check)(struct hook_context *context, struct hook *hook, bool local);
	/* Optional. Returns an errno, or 0. */
	int (*replace_stub)(struct hook_context *context, const struct hook *hook, const struct stub *stub);
};

/* Ends with NULL. Of two that serve the same point, the first that the kernel supports is used. */
extern const struct hook_kind *const hook_kinds[];

/* The first kind that serves a point. All that do share their program type, program arrays and stubs. */
const struct hook_kind *hook_kind_at(enum hook_point point);
/* NULL only for a hook that was read from a damaged file. */
const struct hook_kind *hook_kind_of(const struct hook *hook);
