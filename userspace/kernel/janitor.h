/* Ties a clsact filter to this process's life, as the kernel does for a link: a child waits on a pipe, and removes the
 * filter when the pipe closes, for whatever reason. */
#pragma once

#include <sys/types.h>

#include "userspace/kernel/clsact.h"

struct janitor {
	struct clsact_filter filter;
	int lease, pipe;
	pid_t child;
};

/* Adds the filter as clsact_add does. Forks. */
bool janitor_attach(struct janitor *janitor, const struct iface *iface, bool egress, int program,
		    struct notices *notices, struct error *error);
/* Returns once the filter and the child are gone. */
void janitor_detach(struct janitor *janitor);
