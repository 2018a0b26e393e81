#include "userspace/daemon/tables/table_parser.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "userspace/kernel/clock.h"

enum { POLL_MS = 50, CANNOT_RUN = 100 /* plus the errno */ };

/* It is beside the daemon where that was built, and in bin beside sbin where it is installed. */
static int open_program(struct error *error)
{
	char own[PATH_MAX] = "", path[PATH_MAX + 16];

	if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) {
		error_system(error, errno, "cannot find the daemon's own program");
		return -1;
	}
	*strrchr(own, '/') = '\0';
	snprintf(path, sizeof path, "%s/pktql", own);
	if (access(path, F_OK) && errno == ENOENT)
		snprintf(path, sizeof path, "%s/../bin/pktql", own);

	int program = open(path, O_PATH | O_CLOEXEC);

	if (program < 0)
		error_system(error, errno, "cannot open %s, which reads tables", path);
	return program;
}

/* With no_new_privs, not even root gets its capabilities back from exec. The parent has threads, so this makes only
 * system calls. */
static _Noreturn void become_table_parser(int program, int file, int output, char *const *arguments)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	sigset_t signals;

	sigemptyset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	/* A signal for the daemon's whole group is the daemon's to act on. */
	signal(SIGHUP, SIG_IGN);
	if (dup2(file, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    !close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !syscall(SYS_capset, &header, none) && !prctl(PR_SET_PDEATHSIG, SIGKILL))
		fexecve(program, arguments, (char *[]){ NULL });
	_exit(CANNOT_RUN + errno);
}

static int reap(struct table_parser *table_parser)
{
	int status = 0;

	if (table_parser->child > 0) {
		kill(table_parser->child, SIGKILL);
		waitpid(table_parser->child, &status, 0);
	}
	table_parser->child = 0;
	return status;
}

static bool explain_end(struct table_parser *table_parser, struct error *error)
{
	int status = reap(table_parser);

	if (WIFSIGNALED(status))
		return error_set(error, ERROR_RUNTIME, "the pktql that read it was ended by signal %d",
				 WTERMSIG(status));
	if (WEXITSTATUS(status) > CANNOT_RUN)
		return error_system(error, WEXITSTATUS(status) - CANNOT_RUN,
				    "the pktql that was to read it could not be run");
	return error_set(error, ERROR_RUNTIME, "the pktql that was to read it ended early");
}

static bool read_output(struct table_transfer_source *source, uint8_t *bytes, size_t size, struct error *error)
{
	struct table_parser *table_parser = CONTAINER_OF(source, struct table_parser, source);

	while (size) {
		if (*table_parser->cancelled)
			return error_set(error, ERROR_RUNTIME, "it is no longer wanted");
		if (clock_boot() > table_parser->deadline)
			return error_set(error, ERROR_RUNTIME, "the tables were not read within %d s",
					 TABLE_PARSER_SECONDS);
		if (poll(&(struct pollfd){ .fd = table_parser->output, .events = POLLIN }, 1, POLL_MS) <= 0)
			continue;

		ssize_t got = read(table_parser->output, bytes, size);

		if (got < 0)
			return error_system(error, errno, "cannot hear from the pktql that reads it");
		if (!got)
			return explain_end(table_parser, error);
		bytes += got;
		size -= (size_t)got;
	}
	return true;
}

bool table_parser_start(struct table_parser *table_parser, int file, const char *name, const char *path,
			struct error *error)
{
	const char *arguments[] = { "pktql", TABLE_TRANSFER_COMMAND, name, path, NULL };
	int program = open_program(error), ends[2];

	if (program < 0)
		return false;
	if (pipe2(ends, O_CLOEXEC)) {
		error_system(error, errno, "cannot make a pipe");
		close(program);
		return false;
	}
	table_parser->source.read = read_output;
	table_parser->output = ends[0];
	table_parser->child = fork();
	if (!table_parser->child)
		become_table_parser(program, file, ends[1], (char *const *)arguments);
	if (table_parser->child < 0) {
		error_system(error, errno, "cannot start a pktql to read it");
		close(ends[0]);
	}
	close(ends[1]);
	close(program);
	return table_parser->child > 0;
}

void table_parser_end(struct table_parser *table_parser)
{
	reap(table_parser);
	close(table_parser->output);
}
