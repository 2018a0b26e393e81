/* tcx hooks, from Linux 6.6: a BPF link at the head of an interface's ingress or egress chain. */
#include <bpf/bpf.h>
#include <errno.h>

#include "userspace/kernel/attach/hook_pins.h"
#include "userspace/kernel/attach/tc_programs.h"

/* A descriptor, or a negative errno. "Before" no program in particular means first. */
static int create_link(unsigned ifindex, enum hook_point point, int program)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = ATTACH_BEFORE);

	return bpf_link_create(program, (int)ifindex, tcx_attach_type(point), &options);
}

bool hook_has_tcx(int program)
{
	/* No interface has index 0, but only a kernel that knows the attach type gets as far as looking. */
	return create_link(0, HOOK_TC_IN, program) == -ENODEV;
}

static bool attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		   struct error *error)
{
	tcx_peers_announce(&context->peers, hook->ifindex, hook->point, stub->id);

	int link = create_link(iface->index, hook->point, stub->program);

	if (link == -ERANGE)
		return error_set(error, ERROR_RUNTIME, "%s already has as many tc programs as the kernel allows",
				 iface->name);
	if (link < 0)
		return error_system(error, -link, "cannot attach to %s at tc", iface->name);
	if (!hook_keep(context, hook, HOOK_MAIN_OBJECT, link, error))
		return false;

	int code = tcx_read(hook->ifindex, hook->point, &hook->chain);

	return !code || error_system(error, code, "cannot list the tc programs of %s", iface->name);
}

static int replace_stub(struct hook_context *context, const struct hook *hook, const struct stub *stub)
{
	int link = hook_get(context, hook, HOOK_MAIN_OBJECT);

	tcx_peers_announce(&context->peers, hook->ifindex, hook->point, stub->id);

	int result = link < 0 ? link : bpf_link_update(link, stub->program, NULL);

	hook_put(hook, link);
	return -result;
}

/* Every pktql announces a stub before attaching it. So announcements are read after the chain, when none can be
 * missing. */
static struct hook_position check_chain(struct hook_context *context, struct hook *hook)
{
	struct hook_position position = { .place = HOOK_IN_DOUBT };
	struct tcx_chain chain;

	if (tcx_read(hook->ifindex, hook->point, &chain))
		return position;
	tcx_peers_listen(&context->peers);

	struct tcx_position found =
		tcx_compare(&context->peers, hook->ifindex, hook->point, hook->program, &hook->chain, &chain);

	hook->chain = chain;
	position.place = !found.present      ? HOOK_GONE
			 : found.blocker     ? HOOK_BEHIND
			 : found.unexplained ? HOOK_IN_DOUBT
					     : HOOK_FIRST;
	if (found.blocker)
		stub_identify(found.blocker, position.blocker);
	return position;
}

static struct hook_position check(struct hook_context *context, struct hook *hook, bool local)
{
	struct hook_position position = hook_check_presence(context, hook);

	return position.place == HOOK_FIRST && local && hook->program ? check_chain(context, hook) : position;
}

const struct hook_kind tcx_hook = {
	.names = { [HOOK_TC_IN] = "tcx ingress", [HOOK_TC_OUT] = "tcx egress" },
	.program_type = &tc_program_type,
	.prog_arrays = tc_prog_arrays,
	.needs_tcx_revision = true,
	.is_supported = hook_has_tcx,
	.choose_stub = tc_choose_stub,
	.attach = attach,
	.detach = hook_release,
	.check = check,
	.replace_stub = replace_stub,
};
