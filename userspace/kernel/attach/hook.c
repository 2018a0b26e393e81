#include "userspace/kernel/attach/hook.h"

#include <assert.h>

#include "userspace/kernel/attach/hook_kind.h"

bool hook_load_stub(struct stub *stub, const struct stub_loader *loader, int prog_array, enum hook_point point,
		    enum link link, struct error *error)
{
	const struct hook_kind *kind = hook_kind_at(point);
	struct stub_spec spec = { .type = kind->program_type, .name = STUB_NAME };

	if (kind->choose_stub)
		kind->choose_stub(loader, point, link, &spec);
	return stub_load(stub, loader, &spec, prog_array, error);
}

/* If the kernel supports none, the last is chosen, and attaching it gives the reason. */
static const struct hook_kind *choose_kind(enum hook_point point, int program)
{
	const struct hook_kind *chosen = NULL;

	for (const struct hook_kind *const *kind = hook_kinds; *kind; kind++) {
		if (!(*kind)->names[point])
			continue;
		chosen = *kind;
		if (!chosen->is_supported || chosen->is_supported(program))
			break;
	}
	assert(chosen);
	return chosen;
}

struct hook hook_plan(const struct iface *iface, enum hook_point point, const struct stub *stub)
{
	return (struct hook){ .handle = clsact_new_handle(),
			      .ifindex = iface->index,
			      .point = point,
			      .filter = choose_kind(point, stub->program)->filter,
			      .plain = stub->plain,
			      .program = stub->id };
}

bool hook_attach(struct hook_context *context, struct hook *hook, const struct iface *iface, const struct stub *stub,
		 struct error *error)
{
	return hook_kind_of(hook)->attach(context, hook, iface, stub, error);
}

bool hook_has_old_stub(const struct hook *hook)
{
	return hook->handle && !hook->program && hook_kind_of(hook)->replace_stub;
}

bool hook_replace_stub(struct hook_context *context, struct hook *hook, const struct stub *stub, struct error *error)
{
	int code = hook_kind_of(hook)->replace_stub(context, hook, stub);

	if (code)
		return error_system(error, code, "cannot replace the program of a hook");
	hook->program = stub->id;
	hook->plain = stub->plain;
	return true;
}

void hook_detach(const struct hook_context *context, struct hook *hook, bool local)
{
	if (hook->handle)
		hook_kind_of(hook)->detach(context, hook, local);
	*hook = (struct hook){ 0 };
}

struct hook_position hook_check(struct hook_context *context, struct hook *hook, bool local)
{
	return hook_kind_of(hook)->check(context, hook, local);
}

const char *hook_name(const struct hook *hook)
{
	return hook_kind_of(hook)->names[hook->point];
}

bool hook_is_in_driver(const struct hook *hook)
{
	return hook->handle && hook_kind_of(hook)->in_driver;
}
