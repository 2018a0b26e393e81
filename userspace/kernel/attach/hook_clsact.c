/* clsact hooks, for kernels without tcx: a BPF filter on the interface's clsact qdisc. */
#include <stdio.h>

#include "userspace/kernel/attach/hook_pins.h"
#include "userspace/kernel/attach/tc_programs.h"

static struct clsact_filter filter_of(const struct hook *hook)
{
	if (hook->held)
		return hook->exit_cleanup.filter;
	return (struct clsact_filter){ .ifindex = hook->ifindex,
				       .egress = hook->point == HOOK_TC_OUT,
				       .handle = hook->handle,
				       .persistent = true };
}

/* The kernel ties a filter neither to a process nor to a pin. So a child process removes a held filter when we exit.
 * For a pinned hook the program is pinned: if that pin is lost with the bpffs, so is the program array that the filter
 * calls through, and the hook counts as gone. */
static bool attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		   struct error *error)
{
	struct clsact_filter filter = filter_of(hook);

	if (context->bpffs)
		return hook_keep_copy(context, hook, HOOK_MAIN_OBJECT, stub->program, error) &&
		       clsact_add(iface, &filter, stub->program, context->notices, error);
	hook->held =
		exit_cleanup_attach(&hook->exit_cleanup, iface, filter.egress, stub->program, context->notices, error);
	return hook->held;
}

static void detach(const struct hook_context *context, struct hook *hook, bool local)
{
	struct clsact_filter filter = filter_of(hook);

	if (hook->held) {
		exit_cleanup_finish(&hook->exit_cleanup);
	} else if (context->bpffs) {
		if (local)
			clsact_remove(&filter);
		hook_release(context, hook, local);
	}
}

static int replace_stub(struct hook_context *context, const struct hook *hook, const struct stub *stub)
{
	struct clsact_filter filter = filter_of(hook);

	(void)context;
	return clsact_replace(&filter, stub->program);
}

static struct hook_position check_filter(const struct hook *hook)
{
	struct clsact_filter filter = filter_of(hook);
	struct clsact_position found;
	struct hook_position position = { .place = HOOK_FIRST };

	if (clsact_check(&filter, &found)) {
		position.place = HOOK_IN_DOUBT;
	} else if (!found.present) {
		position.place = HOOK_GONE;
	} else if (found.blocker_priority) {
		position.place = found.stuck ? HOOK_STUCK : HOOK_BEHIND;
		snprintf(position.blocker, sizeof position.blocker, "a %s filter of priority %u", found.blocker_kind,
			 found.blocker_priority);
	}
	return position;
}

static struct hook_position check(struct hook_context *context, struct hook *hook, bool local)
{
	struct hook_position position =
		hook->held ? (struct hook_position){ .place = HOOK_FIRST } : hook_check_presence(context, hook);

	return position.place == HOOK_FIRST && local ? check_filter(hook) : position;
}

const struct hook_kind clsact_hook = {
	.names = { [HOOK_TC_IN] = "clsact ingress", [HOOK_TC_OUT] = "clsact egress" },
	.program_type = &tc_program_type,
	.prog_arrays = tc_prog_arrays,
	.filter = true,
	.choose_stub = tc_choose_stub,
	.attach = attach,
	.detach = detach,
	.check = check,
	.replace_stub = replace_stub,
};
