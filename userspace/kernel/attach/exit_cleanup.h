/* Undoes a change to an interface when this process exits for any reason, as the kernel does for a BPF link. A child
 * process waits on a pipe, and undoes the change when the pipe closes. */
#pragma once

#include <sys/types.h>

#include "userspace/kernel/attach/clsact_filter.h"

struct exit_cleanup {
	struct clsact_filter filter; /* the filter to remove; if its handle is 0, offloads are restored instead */
	unsigned ifindex;
	uint32_t offloads; /* to turn on again */
	int lease, pipe;
	pid_t child;
};

/* Adds the filter as clsact_add does. Forks. */
bool exit_cleanup_attach(struct exit_cleanup *exit_cleanup, const struct iface *iface, bool egress, int program,
			 struct notices *notices, struct error *error);
/* Has these offloads turned on again at exit. Call it before turning them off. Forks. */
bool exit_cleanup_restore_offloads(struct exit_cleanup *exit_cleanup, unsigned ifindex, uint32_t offloads,
				   struct error *error);
/* Undoes the change now, and waits for the child to exit. */
void exit_cleanup_finish(struct exit_cleanup *exit_cleanup);
