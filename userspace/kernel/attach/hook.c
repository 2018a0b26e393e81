#include "userspace/kernel/attach/hook.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIN_PREFIX "hook-"
#define STATE_PIN "-state"

/* A descriptor, or a negated errno. */
static int create_link(unsigned ifindex, enum hook_point point, int program)
{
	/* Without a mode the kernel would fall back to generic XDP. "Before" no program in particular means first. */
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = hook_point_is_xdp(point) ? XDP_FLAGS_DRV_MODE : ATTACH_BEFORE);
	int type = hook_point_is_xdp(point) ? BPF_XDP : point == HOOK_TC_IN ? ATTACH_TCX_INGRESS : ATTACH_TCX_EGRESS;

	return bpf_link_create(program, (int)ifindex, type, &options);
}

bool hook_has_tcx(int program)
{
	/* No interface has index 0, but only a kernel that knows the attach type gets as far as looking. */
	return create_link(0, HOOK_TC_IN, program) == -ENODEV;
}

static const char *other_way(enum hook_point point)
{
	return point == HOOK_MIRROR ? "--promisc in place of --mirror" : "--mode tc";
}

bool hook_xdp_possible(const struct iface *iface, enum hook_point point, struct error *error)
{
	char program[PROGRAM_TEXT_SIZE];

	if (iface->link != LINK_ETHERNET)
		return error_set(error, ERROR_UNAVAILABLE,
				 "native XDP needs Ethernet frames, and %s carries plain IP; use %s", iface->name,
				 other_way(point));
	if (!iface->xdp_program)
		return true;
	stub_identify(iface->xdp_program, program);
	return error_set(error, ERROR_RUNTIME, "the XDP slot of %s is taken by %s; use %s, which runs beside it",
			 iface->name, program, other_way(point));
}

/* A link's creation has no channel for the driver's own words, so this goes by the errno and the usual causes. */
static bool report_xdp_refusal(const struct iface *iface, enum hook_point point, int code, struct error *error)
{
	enum { ORDINARY_MTU = 1500 };
	bool settings = code == EINVAL || code == EOPNOTSUPP || code == ERANGE;

	if (code == EBUSY || code == EEXIST)
		return error_set(error, ERROR_RUNTIME,
				 "the XDP slot of %s is taken%s; use %s, which runs beside other programs", iface->name,
				 iface->master ? ", perhaps through the bond that it belongs to" : "",
				 other_way(point));
	if (settings && iface->lro)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver refuses native XDP on %s, which has LRO on; try 'ethtool -K %s lro off', "
			"or use %s",
			iface->driver, iface->name, iface->name, other_way(point));
	if (settings && iface->mtu > ORDINARY_MTU && !iface->loopback)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver has no native XDP for %s, or none at its MTU of %u; try a smaller MTU, or "
			"use %s",
			iface->driver, iface->name, iface->mtu, other_way(point));
	if (code == EOPNOTSUPP)
		return error_set(error, ERROR_UNAVAILABLE, "the %s driver has no native XDP for %s; use %s",
				 iface->driver, iface->name, other_way(point));
	return error_set(error, code == ENODEV ? ERROR_RUNTIME : ERROR_UNAVAILABLE,
			 "the %s driver refuses native XDP on %s (%s); look in dmesg for its reason, or use %s",
			 iface->driver, iface->name, strerror(code), other_way(point));
}

/* A descriptor, or -1. */
static int attach_link(const struct iface *iface, enum hook_point point, int program, struct error *error)
{
	int link = create_link(iface->index, point, program);

	if (link >= 0)
		return link;
	if (hook_point_is_xdp(point))
		report_xdp_refusal(iface, point, -link, error);
	else if (link == -ERANGE)
		error_set(error, ERROR_RUNTIME, "%s already has as many tc programs as the kernel allows", iface->name);
	else
		error_system(error, -link, "cannot attach to %s at tc", iface->name);
	return -1;
}

struct pin_name {
	char text[40];
};

static struct pin_name name_pin(const struct hook *hook, const char *suffix)
{
	struct pin_name name;

	snprintf(name.text, sizeof name.text, PIN_PREFIX "%u-%x%s", hook->ifindex, hook->handle, suffix);
	return name;
}

static struct clsact_filter filter_of(const struct hook *hook)
{
	if (hook->held)
		return hook->exit_cleanup.filter;
	return (struct clsact_filter){
		.ifindex = hook->ifindex, .egress = hook->point == HOOK_TC_OUT, .handle = hook->handle, .standing = true
	};
}

struct hook hook_plan(const struct iface *iface, enum hook_point point, const struct stub *stub)
{
	return (struct hook){ .handle = clsact_new_handle(),
			      .ifindex = iface->index,
			      .point = point,
			      .filter = !hook_point_is_xdp(point) && !hook_has_tcx(stub->program),
			      .plain = stub->plain,
			      .program = stub->id };
}

static bool hold(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		 struct error *error)
{
	hook->link = hook->state = -1;
	if (hook->filter) {
		hook->held = exit_cleanup_attach(&hook->exit_cleanup, iface, hook->point == HOOK_TC_OUT, stub->program,
						 context->notices, error);
		return hook->held;
	}
	hook->held = true;
	if (hook->point == HOOK_MIRROR && (hook->state = fcntl(stub->state, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_system(error, errno, "cannot attach to %s", iface->name);
	hook->link = attach_link(iface, hook->point, stub->program, error);
	return hook->link >= 0;
}

static bool pin(struct hook_context *context, const struct hook *hook, const struct iface *iface,
		const struct stub *stub, struct error *error)
{
	struct clsact_filter filter = filter_of(hook);

	/* A filter would outlast the bpffs, and then call through a program array that nobody can reach. Its pin tells.
	 */
	if (hook->filter)
		return bpffs_pin(context->bpffs, name_pin(hook, "").text, stub->program, error) &&
		       clsact_add(iface, &filter, stub->program, context->notices, error);
	if (hook->point == HOOK_MIRROR &&
	    !bpffs_pin(context->bpffs, name_pin(hook, STATE_PIN).text, stub->state, error))
		return false;

	int link = attach_link(iface, hook->point, stub->program, error);

	if (link < 0)
		return false;

	bool pinned = bpffs_pin(context->bpffs, name_pin(hook, "").text, link, error);

	close(link);
	return pinned;
}

static bool is_tcx(const struct hook *hook)
{
	return !hook->filter && !hook_point_is_xdp(hook->point);
}

bool hook_attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		 struct error *error)
{
	if (is_tcx(hook) || hook->point == HOOK_MIRROR)
		tcx_peers_announce(&context->peers, hook->ifindex, hook->point, stub->id);
	if (context->bpffs ? !pin(context, hook, iface, stub, error) : !hold(context, hook, iface, stub, error))
		return false;

	int code = is_tcx(hook) ? tcx_read(hook->ifindex, hook->point, &hook->chain) : 0;

	return !code || error_system(error, code, "cannot list the tc programs of %s", iface->name);
}

bool hook_replace_stub(struct hook_context *context, struct hook *hook, const struct stub *stub, struct error *error)
{
	struct clsact_filter filter = filter_of(hook);
	int code;

	if (hook->filter) {
		code = clsact_replace(&filter, stub->program);
	} else {
		int link = bpffs_fetch(context->bpffs, name_pin(hook, "").text);

		tcx_peers_announce(&context->peers, hook->ifindex, hook->point, stub->id);
		code = -(link < 0 ? link : bpf_link_update(link, stub->program, NULL));
		if (link >= 0)
			close(link);
	}
	if (code)
		return error_system(error, code, "cannot replace the program of a hook");
	hook->program = stub->id;
	hook->plain = stub->plain;
	return true;
}

/* A link that loses its last pin is released some time later, and until then it would go on counting. */
static void remove_pin(const struct bpffs *bpffs, const char *name)
{
	int pinned = bpffs_fetch(bpffs, name);

	if (pinned >= 0) {
		bpf_link_detach(pinned);
		close(pinned);
	}
	bpffs_unpin(bpffs, name);
}

static void release(struct hook *hook)
{
	if (hook->filter)
		exit_cleanup_finish(&hook->exit_cleanup);
	/* Before Linux 6.5 a link that is only closed is taken off later, and its XDP slot would still be taken. */
	if (hook->link >= 0) {
		bpf_link_detach(hook->link);
		close(hook->link);
	}
	if (hook->state >= 0)
		close(hook->state);
}

void hook_detach(const struct hook_context *context, struct hook *hook, bool local)
{
	struct clsact_filter filter = filter_of(hook);

	if (hook->held) {
		release(hook);
	} else if (hook->handle && context->bpffs) {
		if (hook->filter && local)
			clsact_remove(&filter);
		remove_pin(context->bpffs, name_pin(hook, "").text);
		if (hook->point == HOOK_MIRROR)
			bpffs_unpin(context->bpffs, name_pin(hook, STATE_PIN).text);
	}
	*hook = (struct hook){ 0 };
}

struct pin_remover {
	struct pin_visitor visitor;
	const struct bpffs *bpffs;
};

static bool remove_visited(struct pin_visitor *visitor, const char *name, struct error *error)
{
	(void)error;
	remove_pin(CONTAINER_OF(visitor, struct pin_remover, visitor)->bpffs, name);
	return true;
}

bool hook_unpin_all(const struct bpffs *bpffs, struct error *error)
{
	struct pin_remover remover = { .visitor.visit = remove_visited, .bpffs = bpffs };

	return bpffs_each_pin(bpffs, PIN_PREFIX, &remover.visitor, error);
}

/* Whether the pin or link is still there. A failure is not taken for its absence: taking XDP off can reset the link. */
static struct hook_standing check_link(const struct hook_context *context, const struct hook *hook)
{
	struct bpf_link_info info = { .xdp.ifindex = hook->ifindex };
	int link = hook->held ? hook->link : bpffs_fetch(context->bpffs, name_pin(hook, "").text);

	if (hook->held && hook->filter)
		return (struct hook_standing){ .place = HOOK_FIRST };
	if (link < 0)
		return (struct hook_standing){ .place = link == -ENOENT ? HOOK_GONE : HOOK_IN_DOUBT };

	/* A tcx link has its ifindex where an XDP link has, and 0 once it is detached. */
	bool failed = !hook->filter && bpf_obj_get_info_by_fd(link, &info, &(__u32){ sizeof info });

	if (!hook->held)
		close(link);
	return (struct hook_standing){ .place = failed                              ? HOOK_IN_DOUBT
						: info.xdp.ifindex == hook->ifindex ? HOOK_FIRST
										    : HOOK_GONE };
}

static struct hook_standing check_filter(const struct hook *hook)
{
	struct clsact_filter filter = filter_of(hook);
	struct clsact_standing found;
	struct hook_standing standing = { .place = HOOK_FIRST };

	if (clsact_check(&filter, &found)) {
		standing.place = HOOK_IN_DOUBT;
	} else if (!found.present) {
		standing.place = HOOK_GONE;
	} else if (found.blocker_priority) {
		standing.place = found.stuck ? HOOK_STUCK : HOOK_BEHIND;
		snprintf(standing.blocker, sizeof standing.blocker, "a %s filter of priority %u", found.blocker_kind,
			 found.blocker_priority);
	}
	return standing;
}

/* An announcement comes before its stub is attached, so all that matter have come once the chain has been read. */
static struct hook_standing check_chain(struct hook_context *context, struct hook *hook)
{
	struct hook_standing standing = { .place = HOOK_IN_DOUBT };
	struct tcx_chain chain;

	if (tcx_read(hook->ifindex, hook->point, &chain))
		return standing;
	tcx_peers_listen(&context->peers);

	struct tcx_standing found =
		tcx_compare(&context->peers, hook->ifindex, hook->point, hook->program, &hook->chain, &chain);

	hook->chain = chain;
	standing.place = !found.present      ? HOOK_GONE
			 : found.blocker     ? HOOK_BEHIND
			 : found.unexplained ? HOOK_IN_DOUBT
					     : HOOK_FIRST;
	if (found.blocker)
		stub_identify(found.blocker, standing.blocker);
	return standing;
}

struct hook_standing hook_check(struct hook_context *context, struct hook *hook, bool local)
{
	struct hook_standing standing = check_link(context, hook);

	if (standing.place != HOOK_FIRST || !local)
		return standing;
	if (hook->filter)
		return check_filter(hook);
	return is_tcx(hook) && hook->program ? check_chain(context, hook) : standing;
}

void hook_discard_for(const struct hook_context *context, const struct hook *hook, int64_t duration)
{
	int state = hook->held ? hook->state : bpffs_fetch(context->bpffs, name_pin(hook, STATE_PIN).text);

	if (state >= 0)
		stub_discard_for(state, duration);
	if (state >= 0 && !hook->held)
		close(state);
}

const char *hook_name(const struct hook *hook)
{
	if (hook_point_is_xdp(hook->point))
		return hook->point == HOOK_MIRROR ? "native XDP, mirror" : "native XDP";
	if (hook->filter)
		return hook->point == HOOK_TC_IN ? "clsact ingress" : "clsact egress";
	return hook->point == HOOK_TC_IN ? "tcx ingress" : "tcx egress";
}
