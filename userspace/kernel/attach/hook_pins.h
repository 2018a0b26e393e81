/* For the kinds of hook: keeps a hook's BPF objects alive, as pins in the bpffs or as descriptors of this process. */
#pragma once

#include "userspace/kernel/attach/hook.h"

enum hook_object {
	HOOK_MAIN_OBJECT,  /* its link or, for a filter, its program */
	HOOK_STATE_OBJECT, /* its stub's map */
};

/* Pins the object or, with no bpffs, stores its descriptor in the hook. Takes over the descriptor, even on failure. */
bool hook_keep(const struct hook_context *context, struct hook *hook, enum hook_object object, int descriptor,
	       struct error *error);
/* The same, but the descriptor stays the caller's. */
bool hook_keep_copy(const struct hook_context *context, struct hook *hook, enum hook_object object, int descriptor,
		    struct error *error);
/* A descriptor of a kept object, or a negative errno. Give it to hook_put afterwards. */
int hook_get(const struct hook_context *context, const struct hook *hook, enum hook_object object);
void hook_put(const struct hook *hook, int descriptor);
/* Detaches the hook's link and drops all its objects. It is the `detach` of any kind that is a link. */
void hook_release(const struct hook_context *context, struct hook *hook, bool local);

/* Whether the main object still exists and, if it is a link, is still on its interface. Gives HOOK_FIRST if so. */
struct hook_position hook_check_presence(const struct hook_context *context, const struct hook *hook);
