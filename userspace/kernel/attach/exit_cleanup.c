#include "userspace/kernel/attach/exit_cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "userspace/kernel/attach/offloads.h"

static void undo(const struct exit_cleanup *exit_cleanup)
{
	if (exit_cleanup->filter.handle)
		clsact_remove(&exit_cleanup->filter);
	else
		offloads_set(exit_cleanup->ifindex, exit_cleanup->offloads, true);
}

static _Noreturn void wait_and_undo(int pipe, const struct exit_cleanup *exit_cleanup)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	/* With its own name, the child survives `killall -9 pktql`. */
	prctl(PR_SET_NAME, "pktql-janitor");
	/* Any other descriptor would keep a link attached, a lease taken or a reader of the output waiting. */
	dup2(pipe, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
	undo(exit_cleanup);
	_exit(0);
}

static bool start(struct exit_cleanup *exit_cleanup, struct error *error)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(error, errno, "cannot make a pipe");
	exit_cleanup->child = fork();
	if (exit_cleanup->child == 0)
		wait_and_undo(ends[0], exit_cleanup);
	if (exit_cleanup->child < 0) {
		error_system(error, errno, "cannot start the process that restores the interface");
		close(ends[0]);
		close(ends[1]);
		return false;
	}
	/* The parent does this, so that a signal to its process group cannot reach the child once there is something to
	 * undo. */
	setpgid(exit_cleanup->child, exit_cleanup->child);
	close(ends[0]);
	exit_cleanup->pipe = ends[1];
	return true;
}

bool exit_cleanup_attach(struct exit_cleanup *exit_cleanup, const struct iface *iface, bool egress, int program,
			 struct notices *notices, struct error *error)
{
	exit_cleanup->lease = clsact_lease(iface, egress, &exit_cleanup->filter, error);
	if (exit_cleanup->lease < 0)
		return false;
	if (!start(exit_cleanup, error)) {
		close(exit_cleanup->lease);
		return false;
	}
	if (clsact_add(iface, &exit_cleanup->filter, program, notices, error))
		return true;
	exit_cleanup_finish(exit_cleanup);
	return false;
}

bool exit_cleanup_restore_offloads(struct exit_cleanup *exit_cleanup, unsigned ifindex, uint32_t offloads,
				   struct error *error)
{
	*exit_cleanup = (struct exit_cleanup){ .ifindex = ifindex, .offloads = offloads, .lease = -1 };
	return start(exit_cleanup, error);
}

void exit_cleanup_finish(struct exit_cleanup *exit_cleanup)
{
	int status = -1;

	close(exit_cleanup->pipe);
	while (waitpid(exit_cleanup->child, &status, 0) < 0 && errno == EINTR)
		continue;
	/* The child was killed before it could undo the change. */
	if (status != 0)
		undo(exit_cleanup);
	if (exit_cleanup->lease >= 0)
		close(exit_cleanup->lease);
}
