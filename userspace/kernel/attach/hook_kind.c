#include "userspace/kernel/attach/hook_kind.h"

#include <assert.h>

extern const struct hook_kind xdp_hook, tcx_hook, clsact_hook;

const struct hook_kind *const hook_kinds[] = { &xdp_hook, &tcx_hook, &clsact_hook, NULL };

const struct hook_kind *hook_kind_at(enum hook_point point)
{
	const struct hook_kind *const *kind = hook_kinds;

	while (*kind && !(*kind)->names[point])
		kind++;
	assert(*kind);
	return *kind;
}

const struct hook_kind *hook_kind_of(const struct hook *hook)
{
	for (const struct hook_kind *const *kind = hook_kinds; *kind && hook->point < HOOK_POINT_LIMIT; kind++)
		if ((*kind)->names[hook->point] && (*kind)->filter == hook->filter)
			return *kind;
	return NULL;
}
