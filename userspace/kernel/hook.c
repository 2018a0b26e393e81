#include "userspace/kernel/hook.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/janitor.h"

/* From Linux 6.6, and so missing from the oldest headers that we build with. */
enum { ATTACH_TCX_INGRESS = 46, ATTACH_TCX_EGRESS = 47, ATTACH_BEFORE = 1 << 3 };

struct hook {
	enum hook_point point;
	unsigned ifindex;
	int link; /* or -1, and the janitor has the filter */
	struct janitor janitor;
};

/* A descriptor, or a negated errno. */
static int create_link(unsigned ifindex, enum hook_point point, int program)
{
	/* Without a mode the kernel would fall back to generic XDP. "Before" no program in particular means first. */
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = point == HOOK_XDP ? XDP_FLAGS_DRV_MODE : ATTACH_BEFORE);
	int type = point == HOOK_XDP ? BPF_XDP : point == HOOK_TC_IN ? ATTACH_TCX_INGRESS : ATTACH_TCX_EGRESS;

	return bpf_link_create(program, (int)ifindex, type, &options);
}

bool hook_has_tcx(int program)
{
	/* No interface has index 0, but only a kernel that knows the attach type gets as far as looking. */
	return create_link(0, HOOK_TC_IN, program) == -ENODEV;
}

static bool report_slot_taken(const struct iface *iface, struct error *error)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof info;
	/* This takes CAP_SYS_ADMIN. Without it the id has to do. */
	int program = bpf_prog_get_fd_by_id(iface->xdp_program);

	if (program >= 0) {
		bpf_obj_get_info_by_fd(program, &info, &size);
		close(program);
	}
	return error_set(error, ERROR_RUNTIME,
			 "the XDP slot of %s is taken by %s%s%s(id %u); use --mode tc, which runs beside it",
			 iface->name, strcmp(info.name, "pktql_stub") == 0 ? "another pktql's program " : "program ",
			 info.name, *info.name ? " " : "", iface->xdp_program);
}

bool hook_xdp_possible(const struct iface *iface, struct error *error)
{
	if (iface->link != LINK_ETHERNET)
		return error_set(error, ERROR_UNAVAILABLE,
				 "native XDP needs Ethernet frames, and %s carries plain IP; use --mode tc",
				 iface->name);
	return !iface->xdp_program || report_slot_taken(iface, error);
}

/* A link's creation has no channel for the driver's own words, so this goes by the errno and the usual causes. */
static bool report_xdp_refusal(const struct iface *iface, int code, struct error *error)
{
	enum { ORDINARY_MTU = 1500 };
	bool settings = code == EINVAL || code == EOPNOTSUPP || code == ERANGE;

	if (code == EBUSY || code == EEXIST)
		return error_set(error, ERROR_RUNTIME,
				 "the XDP slot of %s is taken%s; use --mode tc, which runs beside other programs",
				 iface->name, iface->master ? ", perhaps through the bond that it belongs to" : "");
	if (settings && iface->lro)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver refuses native XDP on %s, which has LRO on; try 'ethtool -K %s lro off', "
			"or use --mode tc",
			iface->driver, iface->name, iface->name);
	if (settings && iface->mtu > ORDINARY_MTU && !iface->loopback)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver has no native XDP for %s, or none at its MTU of %u; try a smaller MTU, or "
			"use --mode tc",
			iface->driver, iface->name, iface->mtu);
	if (code == EOPNOTSUPP)
		return error_set(error, ERROR_UNAVAILABLE, "the %s driver has no native XDP for %s; use --mode tc",
				 iface->driver, iface->name);
	return error_set(error, code == ENODEV ? ERROR_RUNTIME : ERROR_UNAVAILABLE,
			 "the %s driver refuses native XDP on %s (%s); look in dmesg for its reason, or use --mode tc",
			 iface->driver, iface->name, strerror(code));
}

static bool attach_xdp(struct hook *hook, const struct iface *iface, int program, struct error *error)
{
	if (!hook_xdp_possible(iface, error))
		return false;
	hook->link = create_link(iface->index, HOOK_XDP, program);
	return hook->link >= 0 || report_xdp_refusal(iface, -hook->link, error);
}

static bool attach_tc(struct hook *hook, const struct iface *iface, int program, struct notices *notices,
		      struct error *error)
{
	if (!hook_has_tcx(program))
		return janitor_attach(&hook->janitor, iface, hook->point == HOOK_TC_OUT, program, notices, error);
	hook->link = create_link(iface->index, hook->point, program);
	if (hook->link == -ERANGE)
		return error_set(error, ERROR_RUNTIME, "%s already has as many tc programs as the kernel allows",
				 iface->name);
	return hook->link >= 0 || error_system(error, -hook->link, "cannot attach to %s at tc", iface->name);
}

static void take_off(struct hook *hook)
{
	if (hook->link >= 0)
		close(hook->link);
	else
		janitor_detach(&hook->janitor);
}

struct hook *hook_attach(const struct iface *iface, enum hook_point point, int program, struct notices *notices,
			 struct error *error)
{
	struct hook hook = { .point = point, .ifindex = iface->index, .link = -1 };
	struct hook *kept;

	if (!(point == HOOK_XDP ? attach_xdp(&hook, iface, program, error)
				: attach_tc(&hook, iface, program, notices, error)))
		return NULL;
	kept = malloc(sizeof *kept);
	if (!kept) {
		take_off(&hook);
		error_no_memory(error);
		return NULL;
	}
	*kept = hook;
	return kept;
}

bool hook_holds(const struct hook *hook)
{
	struct bpf_link_info info = { 0 };
	uint32_t size = sizeof info;
	char name[IF_NAMESIZE];

	if (hook->link < 0)
		return clsact_present(&hook->janitor.filter);
	/* A tcx link has its ifindex where an XDP link has, and 0 once it is detached. A link follows its interface to
	 * another namespace, which for us is gone. */
	return bpf_obj_get_info_by_fd(hook->link, &info, &size) == 0 && info.xdp.ifindex == hook->ifindex &&
	       if_indextoname(hook->ifindex, name);
}

const char *hook_name(const struct hook *hook)
{
	if (hook->point == HOOK_XDP)
		return "native XDP";
	if (hook->link >= 0)
		return hook->point == HOOK_TC_IN ? "tcx ingress" : "tcx egress";
	return hook->point == HOOK_TC_IN ? "clsact ingress" : "clsact egress";
}

void hook_detach(struct hook *hook)
{
	if (hook)
		take_off(hook);
	free(hook);
}
