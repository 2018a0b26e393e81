#include "userspace/kernel/attach/hook_pins.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define PIN_PREFIX "hook-"

struct pin_name {
	char text[40];
};

static struct pin_name name_pin(const struct hook *hook, enum hook_object object)
{
	struct pin_name name;

	snprintf(name.text, sizeof name.text, PIN_PREFIX "%u-%x%s", hook->ifindex, hook->handle,
		 object == HOOK_STATE_OBJECT ? "-state" : "");
	return name;
}

bool hook_keep(const struct hook_context *context, struct hook *hook, enum hook_object object, int descriptor,
	       struct error *error)
{
	if (context->bpffs) {
		bool pinned = bpffs_pin(context->bpffs, name_pin(hook, object).text, descriptor, error);

		close(descriptor);
		return pinned;
	}
	if (!hook->held)
		hook->link = hook->state = -1;
	hook->held = true;
	*(object == HOOK_STATE_OBJECT ? &hook->state : &hook->link) = descriptor;
	return true;
}

bool hook_keep_copy(const struct hook_context *context, struct hook *hook, enum hook_object object, int descriptor,
		    struct error *error)
{
	int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? error_system(error, errno, "cannot keep a hook's BPF object open")
			: hook_keep(context, hook, object, copy, error);
}

int hook_get(const struct hook_context *context, const struct hook *hook, enum hook_object object)
{
	if (hook->held)
		return object == HOOK_STATE_OBJECT ? hook->state : hook->link;
	return bpffs_fetch(context->bpffs, name_pin(hook, object).text);
}

void hook_put(const struct hook *hook, int descriptor)
{
	if (!hook->held && descriptor >= 0)
		close(descriptor);
}

/* The kernel releases a closed or unpinned link some time later. Until then its program would go on counting and,
 * before Linux 6.5, its XDP slot would stay taken. So it is detached first, which does nothing to an object that is no
 * link. */
static void detach_and_close(int descriptor)
{
	if (descriptor >= 0) {
		bpf_link_detach(descriptor);
		close(descriptor);
	}
}

static void remove_pin(const struct bpffs *bpffs, const char *name)
{
	detach_and_close(bpffs_fetch(bpffs, name));
	bpffs_unpin(bpffs, name);
}

void hook_release(const struct hook_context *context, struct hook *hook, bool local)
{
	(void)local;
	if (hook->held) {
		detach_and_close(hook->link);
		if (hook->state >= 0)
			close(hook->state);
	} else if (context->bpffs) {
		remove_pin(context->bpffs, name_pin(hook, HOOK_MAIN_OBJECT).text);
		bpffs_unpin(context->bpffs, name_pin(hook, HOOK_STATE_OBJECT).text);
	}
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

/* A failed check gives HOOK_IN_DOUBT, never HOOK_GONE: attaching XDP again can make the driver reset the link. */
struct hook_position hook_check_presence(const struct hook_context *context, const struct hook *hook)
{
	struct bpf_link_info info = { .xdp.ifindex = hook->ifindex };
	int object = hook_get(context, hook, HOOK_MAIN_OBJECT);

	if (object < 0)
		return (struct hook_position){ .place = object == -ENOENT ? HOOK_GONE : HOOK_IN_DOUBT };

	/* tcx and XDP links report their ifindex at the same offset, and report 0 once they are detached. */
	bool failed = !hook->filter && bpf_obj_get_info_by_fd(object, &info, &(__u32){ sizeof info });

	hook_put(hook, object);
	if (failed)
		return (struct hook_position){ .place = HOOK_IN_DOUBT };
	return (struct hook_position){ .place = info.xdp.ifindex == hook->ifindex ? HOOK_FIRST : HOOK_GONE };
}
