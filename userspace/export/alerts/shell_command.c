#include "userspace/export/alerts/shell_command.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

/* Returns an errno, or 0. The command gets its own process group, so that a timeout kills all of it, and Ctrl-C does
 * not. */
static int spawn(const char *command, int input, pid_t *child)
{
	char *const arguments[] = { "sh", "-c", "--", (char *)command, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

	int code = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

	if (!code)
		code = posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

static bool await_end(pid_t child, int64_t timeout, struct error *error)
{
	struct pollfd end = { .fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN };
	int64_t start = clock_boot();
	char text[DURATION_TEXT_SIZE];
	bool ended = false;

	if (end.fd < 0)
		return error_system(error, errno, "cannot wait for the command");
	for (int64_t left = timeout; !ended && left > 0; left = timeout - (clock_boot() - start))
		ended = poll(&end, 1, (int)MIN(left / MILLISECOND + 1, INT32_MAX)) > 0;
	close(end.fd);
	return ended || error_set(error, ERROR_RUNTIME, "the command took more than %s, and was killed",
				  duration_format(timeout, text));
}

bool shell_run(const char *command, const char *input, size_t size, int64_t timeout, struct error *error)
{
	/* Unlike a pipe, a file neither fills nor breaks if the command does not read it. */
	int file = memfd_create("input", MFD_CLOEXEC), status = 0;
	pid_t child = 0;

	if (file < 0)
		return error_system(error, errno, "cannot start the command");
	signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status to collect */

	int code = pwrite(file, input, size, 0) == (ssize_t)size ? spawn(command, file, &child) : ENOMEM;

	close(file);
	if (code)
		return error_system(error, code, "cannot start the command");

	bool ended = await_end(child, timeout, error);

	if (!ended) {
		kill(-child, SIGKILL);
		kill(child, SIGKILL); /* it may have left the group */
	}
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return error_system(error, errno, "cannot wait for the command");
	if (!ended)
		return false;
	if (WIFSIGNALED(status))
		return error_set(error, ERROR_RUNTIME, "the command was ended by signal %d", WTERMSIG(status));
	return !WEXITSTATUS(status) ||
	       error_set(error, ERROR_RUNTIME, "the command exited with status %d", WEXITSTATUS(status));
}
