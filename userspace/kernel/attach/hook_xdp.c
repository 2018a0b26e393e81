/* Native XDP hooks: a BPF link in the interface's one XDP slot. A mirror port's stub also discards what it has counted.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <time.h>

#include "cql/types/time_parse.h"
#include "userspace/kernel/attach/hook_kind.h"
#include "userspace/kernel/attach/hook_pins.h"

static const char *alternative(enum hook_point point)
{
	return point == HOOK_MIRROR ? "--promisc in place of --mirror" : "--mode tc";
}

bool hook_xdp_possible(const struct iface *iface, enum hook_point point, struct error *error)
{
	char program[PROGRAM_TEXT_SIZE];

	if (iface->link != LINK_ETHERNET)
		return error_set(error, ERROR_UNAVAILABLE,
				 "native XDP needs Ethernet frames, and %s carries plain IP; use %s", iface->name,
				 alternative(point));
	if (!iface->xdp_program)
		return true;
	stub_identify(iface->xdp_program, program);
	return error_set(error, ERROR_RUNTIME, "the XDP slot of %s is taken by %s; use %s, which runs beside it",
			 iface->name, program, alternative(point));
}

/* BPF_LINK_CREATE cannot return the driver's message, so the cause is inferred from the errno and the settings. */
static bool report_xdp_refusal(const struct iface *iface, enum hook_point point, int code, struct error *error)
{
	enum { ORDINARY_MTU = 1500 };
	bool settings = code == EINVAL || code == EOPNOTSUPP || code == ERANGE;

	if (code == EBUSY || code == EEXIST)
		return error_set(error, ERROR_RUNTIME,
				 "the XDP slot of %s is taken%s; use %s, which runs beside other programs", iface->name,
				 iface->master ? ", perhaps through the bond that it belongs to" : "",
				 alternative(point));
	if (settings && iface->lro)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver refuses native XDP on %s, which has LRO on; try 'ethtool -K %s lro off', "
			"or use %s",
			iface->driver, iface->name, iface->name, alternative(point));
	if (settings && iface->mtu > ORDINARY_MTU && !iface->loopback)
		return error_set(
			error, ERROR_UNAVAILABLE,
			"the %s driver has no native XDP for %s, or none at its MTU of %u; try a smaller MTU, or "
			"use %s",
			iface->driver, iface->name, iface->mtu, alternative(point));
	if (code == EOPNOTSUPP)
		return error_set(error, ERROR_UNAVAILABLE, "the %s driver has no native XDP for %s; use %s",
				 iface->driver, iface->name, alternative(point));
	return error_set(error, code == ENODEV ? ERROR_RUNTIME : ERROR_UNAVAILABLE,
			 "the %s driver refuses native XDP on %s (%s); look in dmesg for its reason, or use %s",
			 iface->driver, iface->name, strerror(code), alternative(point));
}

static void choose_stub(const struct stub_loader *loader, enum hook_point point, enum link link, struct stub_spec *spec)
{
	(void)loader;
	(void)link;
	if (point != HOOK_MIRROR)
		return;
	spec->name = MIRROR_STUB_NAME;
	spec->routine = "mirror_stub";
	spec->state_size = sizeof spec->state.mirror;
}

static bool attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		   struct error *error)
{
	/* Without a mode the kernel would fall back to generic XDP. */
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = XDP_FLAGS_DRV_MODE);

	if (hook->point == HOOK_MIRROR) {
		tcx_peers_announce(&context->peers, hook->ifindex, hook->point, stub->id);
		if (!hook_keep_copy(context, hook, HOOK_STATE_OBJECT, stub->state, error))
			return false;
	}

	int link = bpf_link_create(stub->program, (int)iface->index, BPF_XDP, &options);

	return link < 0 ? report_xdp_refusal(iface, hook->point, -link, error)
			: hook_keep(context, hook, HOOK_MAIN_OBJECT, link, error);
}

/* Nothing can run before an XDP program. */
static struct hook_position check(struct hook_context *context, struct hook *hook, bool local)
{
	(void)local;
	return hook_check_presence(context, hook);
}

void hook_discard_for(const struct hook_context *context, const struct hook *hook, int64_t duration)
{
	int state = hook_get(context, hook, HOOK_STATE_OBJECT);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	struct mirror_state lease = { .discard_until =
					      duration ? (__u64)(now.tv_sec * SECOND + now.tv_nsec + duration) : 0 };

	if (state >= 0)
		bpf_map_update_elem(state, &(__u32){ 0 }, &lease, BPF_ANY);
	hook_put(hook, state);
}

static const struct prog_array_spec prog_arrays[] = {
	{ .pin = "gate-xdp",
	  .points = 1 << HOOK_XDP | 1 << HOOK_MIRROR,
	  .link = LINK_ETHERNET,
	  .direction = DIRECTION_IN },
	{ 0 },
};

const struct hook_kind xdp_hook = {
	.names = { [HOOK_XDP] = "native XDP", [HOOK_MIRROR] = "native XDP, mirror" },
	.program_type = &xdp_program_type,
	.prog_arrays = prog_arrays,
	.in_driver = true,
	.fits = hook_xdp_possible,
	.choose_stub = choose_stub,
	.attach = attach,
	.detach = hook_release,
	.check = check,
};
