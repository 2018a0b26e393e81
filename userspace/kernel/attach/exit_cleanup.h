/* Ties a change to an interface to this process's life, as the kernel does for a link: a child waits on a pipe, and
 * undoes the change when the pipe closes, for whatever reason. */
#pragma once

#include <sys/types.h>

#include "userspace/kernel/attach/clsact.h"

struct janitor {
	struct clsact_filter filter; /* to remove; or, if that has no handle: */
	unsigned ifindex;
	uint32_t offloads; /* to turn on again */
	int lease, pipe;
	pid_t child;
};

/* Adds the filter as clsact_add does. Forks. */
bool janitor_attach(struct janitor *janitor, const struct iface *iface, bool egress, int program,
		    struct notices *notices, struct error *error);
/* Call it before turning them off. Forks. */
bool janitor_restore_offloads(struct janitor *janitor, unsigned ifindex, uint32_t offloads, struct error *error);
/* Returns once the change is undone and the child is gone. */
void janitor_finish(struct janitor *janitor);
