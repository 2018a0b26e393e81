#include "userspace/kernel/attach/tc_programs.h"

enum { IN = 1 << HOOK_TC_IN, OUT = 1 << HOOK_TC_OUT };

const struct prog_array_spec tc_prog_arrays[] = {
	{ .pin = "gate-in", .points = IN, .link = LINK_ETHERNET, .direction = DIRECTION_IN },
	{ .pin = "gate-out", .points = OUT, .link = LINK_ETHERNET, .direction = DIRECTION_OUT },
	{ .pin = "gate-ip-in", .points = IN, .link = LINK_IP, .direction = DIRECTION_IN },
	{ .pin = "gate-ip-out", .points = OUT, .link = LINK_IP, .direction = DIRECTION_OUT },
	{ .pin = "gate-tunnel-in", .points = IN, .link = LINK_TUNNEL, .direction = DIRECTION_IN },
	{ .pin = "gate-tunnel-out", .points = OUT, .link = LINK_TUNNEL, .direction = DIRECTION_OUT },
	{ 0 },
};

/* These stubs are optional, because a kernel with no IPsec, or under lockdown, lacks a helper that they call. An IPsec
 * device needs none at ingress: it sees its packets only once, decrypted. */
void tc_choose_stub(const struct stub_loader *loader, enum hook_point point, enum link link, struct stub_spec *spec)
{
	spec->optional = true;
	if (point == HOOK_TC_OUT && loader->skip_classify.mask) {
		spec->routine = "egress_stub";
		spec->needed_if = spec->state.egress.skip_classify = loader->skip_classify;
		spec->state_size = sizeof spec->state.egress;
	} else if (point == HOOK_TC_IN && link != LINK_TUNNEL && loader->secpath.extensions) {
		spec->routine = "ingress_stub";
		spec->needed_if = loader->has_secpath;
		spec->state.ingress.secpath = loader->secpath;
		spec->state_size = sizeof spec->state.ingress;
	}
}
