#include "userspace/kernel/hook.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/janitor.h"

/* From Linux 6.6, and so missing from the oldest headers that we build with. */
enum { ATTACH_TCX_INGRESS = 46, ATTACH_TCX_EGRESS = 47, ATTACH_BEFORE = 1 << 3 };

#define PIN_PREFIX "hook-"
enum { PIN_NAME_SIZE = 32 };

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

/* A descriptor, or -1. */
static int attach_link(const struct iface *iface, enum hook_point point, int program, struct error *error)
{
	if (point == HOOK_XDP && !hook_xdp_possible(iface, error))
		return -1;

	int link = create_link(iface->index, point, program);

	if (link >= 0)
		return link;
	if (point == HOOK_XDP)
		report_xdp_refusal(iface, -link, error);
	else if (link == -ERANGE)
		error_set(error, ERROR_RUNTIME, "%s already has as many tc programs as the kernel allows", iface->name);
	else
		error_system(error, -link, "cannot attach to %s at tc", iface->name);
	return -1;
}

static bool needs_filter(enum hook_point point, int program)
{
	return point != HOOK_XDP && !hook_has_tcx(program);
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

	if (needs_filter(point, program)) {
		if (!janitor_attach(&hook.janitor, iface, point == HOOK_TC_OUT, program, notices, error))
			return NULL;
	} else if ((hook.link = attach_link(iface, point, program, error)) < 0) {
		return NULL;
	}
	kept = malloc(sizeof *kept);
	if (!kept) {
		take_off(&hook);
		error_no_memory(error);
		return NULL;
	}
	*kept = hook;
	return kept;
}

static bool link_holds(int link, unsigned ifindex)
{
	struct bpf_link_info info = { 0 };
	uint32_t size = sizeof info;

	/* A tcx link has its ifindex where an XDP link has, and 0 once it is detached. */
	return bpf_obj_get_info_by_fd(link, &info, &size) == 0 && info.xdp.ifindex == ifindex;
}

bool hook_holds(const struct hook *hook)
{
	char name[IF_NAMESIZE];

	if (hook->link < 0)
		return clsact_present(&hook->janitor.filter);
	/* A link follows its interface to another namespace, which for us is gone. */
	return link_holds(hook->link, hook->ifindex) && if_indextoname(hook->ifindex, name);
}

static const char *name_of(enum hook_point point, bool filter)
{
	if (point == HOOK_XDP)
		return "native XDP";
	if (filter)
		return point == HOOK_TC_IN ? "clsact ingress" : "clsact egress";
	return point == HOOK_TC_IN ? "tcx ingress" : "tcx egress";
}

const char *hook_name(const struct hook *hook)
{
	return name_of(hook->point, hook->link < 0);
}

void hook_detach(struct hook *hook)
{
	if (hook)
		take_off(hook);
	free(hook);
}

bool hook_prefers_tc(const struct iface *iface, bool promiscuous, struct error *why)
{
	if (strcmp(iface->driver, "veth") == 0 || strcmp(iface->driver, "tun") == 0)
		return !error_set(why, ERROR_RUNTIME, "native XDP would slow this %s device down", iface->driver);
	if (!hook_xdp_possible(iface, why))
		return true;
	if (!iface->strips_vlan)
		return false;

	const char *sign = iface->master                       ? "belongs to a bond or bridge"
			   : promiscuous || iface->promiscuous ? "is promiscuous"
			   : iface_has_vlans(iface)            ? "has VLAN devices"
							       : NULL;

	if (sign)
		error_set(why, ERROR_RUNTIME, "%s %s, and strips VLAN tags before XDP sees them", iface->name, sign);
	return sign;
}

static const char *pin_name(const struct pinned_hook *hook, char name[PIN_NAME_SIZE])
{
	snprintf(name, PIN_NAME_SIZE, PIN_PREFIX "%u-%x", hook->ifindex, hook->handle);
	return name;
}

static struct clsact_filter filter_of(const struct pinned_hook *hook)
{
	return (struct clsact_filter){ hook->ifindex, hook->point == HOOK_TC_OUT, hook->handle, .standing = true };
}

struct pinned_hook hook_plan_pinned(const struct iface *iface, enum hook_point point, int program)
{
	return (struct pinned_hook){ clsact_new_handle(), iface->index, point, needs_filter(point, program) };
}

bool hook_pin(const struct runtime *runtime, const struct pinned_hook *hook, const struct iface *iface, int program,
	      struct notices *notices, struct error *error)
{
	struct clsact_filter filter = filter_of(hook);
	char name[PIN_NAME_SIZE];

	/* A filter would outlast the bpffs, and then call through a gate that nobody can reach. Its pin tells. */
	if (hook->filter)
		return runtime_pin(runtime, pin_name(hook, name), program, error) &&
		       clsact_add(iface, &filter, program, notices, error);

	int link = attach_link(iface, hook->point, program, error);

	if (link < 0)
		return false;

	bool pinned = runtime_pin(runtime, pin_name(hook, name), link, error);

	close(link);
	return pinned;
}

bool hook_pinned_holds(const struct runtime *runtime, const struct pinned_hook *hook, bool local)
{
	struct clsact_filter filter = filter_of(hook);
	char name[PIN_NAME_SIZE];
	int pinned = runtime_fetch(runtime, pin_name(hook, name));

	if (pinned < 0)
		return false;

	bool holds = hook->filter ? !local || clsact_present(&filter) : link_holds(pinned, hook->ifindex);

	close(pinned);
	return holds;
}

/* A link that loses its last pin is released some time later, and until then it would go on counting. */
static void remove_pin(const struct runtime *runtime, const char *name)
{
	int pinned = runtime_fetch(runtime, name);

	if (pinned >= 0) {
		bpf_link_detach(pinned);
		close(pinned);
	}
	runtime_unpin(runtime, name);
}

void hook_unpin(const struct runtime *runtime, struct pinned_hook *hook, bool local)
{
	struct clsact_filter filter = filter_of(hook);
	char name[PIN_NAME_SIZE];

	if (!hook->handle)
		return;
	if (hook->filter && local)
		clsact_remove(&filter);
	remove_pin(runtime, pin_name(hook, name));
	*hook = (struct pinned_hook){ 0 };
}

struct pin_remover {
	struct pin_visitor visitor;
	const struct runtime *runtime;
};

static bool remove_visited(struct pin_visitor *visitor, const char *name, struct error *error)
{
	(void)error;
	remove_pin(((struct pin_remover *)visitor)->runtime, name);
	return true;
}

bool hook_unpin_all(const struct runtime *runtime, struct error *error)
{
	struct pin_remover remover = { { remove_visited }, runtime };

	return runtime_each_pin(runtime, PIN_PREFIX, &remover.visitor, error);
}

const char *hook_pinned_name(const struct pinned_hook *hook)
{
	return name_of(hook->point, hook->filter);
}
