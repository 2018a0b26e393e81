/* Ties a change to an interface to this process's life, as the kernel does for a link: a child waits on a pipe, and
 * undoes the change when the pipe closes, for whatever reason. */
#pragma once

#include <sys/types.h>

#include "userspace/kernel/attach/clsact_filter.h"

struct exit_cleanup {
	struct clsact_filter filter; /* to remove; or, if that has no handle: */
	unsigned ifindex;
	uint32_t offloads; /* to turn on again */
	int lease, pipe;
	pid_t child;
};

/* Adds the filter as clsact_add does. Forks. */
bool exit_cleanup_attach(struct exit_cleanup *exit_cleanup, const struct iface *iface, bool egress, int program,
			 struct notices *notices, struct error *error);
/* Call it before turning them off. Forks. */
bool exit_cleanup_restore_offloads(struct exit_cleanup *exit_cleanup, unsigned ifindex, uint32_t offloads,
				   struct error *error);
/* Returns once the change is undone and the child is gone. */
void exit_cleanup_finish(struct exit_cleanup *exit_cleanup);
