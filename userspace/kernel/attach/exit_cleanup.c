#include "userspace/kernel/attach/exit_cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "userspace/kernel/attach/offloads.h"

static void undo(const struct janitor *janitor)
{
	if (janitor->filter.handle)
		clsact_remove(&janitor->filter);
	else
		offloads_set(janitor->ifindex, janitor->offloads, true);
}

static _Noreturn void wait_and_undo(int pipe, const struct janitor *janitor)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	/* Under its own name, `killall -9 pktql` passes it by. */
	prctl(PR_SET_NAME, "pktql-janitor");
	/* Any other descriptor would keep a link attached, a lease taken or a reader of the output waiting. */
	dup2(pipe, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
	undo(janitor);
	_exit(0);
}

static bool start(struct janitor *janitor, struct error *error)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(error, errno, "cannot make a pipe");
	janitor->child = fork();
	if (janitor->child == 0)
		wait_and_undo(ends[0], janitor);
	if (janitor->child < 0) {
		error_system(error, errno, "cannot start the process that restores the interface");
		close(ends[0]);
		close(ends[1]);
		return false;
	}
	/* Done here, so that the child is out of reach of a signal to our group before there is anything to undo. */
	setpgid(janitor->child, janitor->child);
	close(ends[0]);
	janitor->pipe = ends[1];
	return true;
}

bool janitor_attach(struct janitor *janitor, const struct iface *iface, bool egress, int program,
		    struct notices *notices, struct error *error)
{
	janitor->lease = clsact_lease(iface, egress, &janitor->filter, error);
	if (janitor->lease < 0)
		return false;
	if (!start(janitor, error)) {
		close(janitor->lease);
		return false;
	}
	if (clsact_add(iface, &janitor->filter, program, notices, error))
		return true;
	janitor_finish(janitor);
	return false;
}

bool janitor_restore_offloads(struct janitor *janitor, unsigned ifindex, uint32_t offloads, struct error *error)
{
	*janitor = (struct janitor){ .ifindex = ifindex, .offloads = offloads, .lease = -1 };
	return start(janitor, error);
}

void janitor_finish(struct janitor *janitor)
{
	int status = -1;

	close(janitor->pipe);
	while (waitpid(janitor->child, &status, 0) < 0 && errno == EINTR)
		continue;
	/* Someone killed the child first. */
	if (status != 0)
		undo(janitor);
	if (janitor->lease >= 0)
		close(janitor->lease);
}
