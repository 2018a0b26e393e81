/* Holds a clsact filter as pktql does on a kernel without tcx, so that every kernel can test that code. */
#include <bpf/bpf.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "userspace/kernel/attach/exit_cleanup.h"

static void say(struct notices *notices, const char *message)
{
	(void)notices;
	warnx("%s", message);
}

int main(int argc, char **argv)
{
	const struct bpf_insn pass[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = -1 },
					 { .code = BPF_JMP | BPF_EXIT } };
	struct exit_cleanup exit_cleanup;
	struct clsact_position position;
	struct iface iface;
	struct error error;
	sigset_t cancel;

	if (argc != 3 || strncmp(argv[1], "lab", 3) != 0)
		errx(2, "usage: hold-clsact labNAME in|out");
	sigemptyset(&cancel);
	sigaddset(&cancel, SIGTERM);
	sigprocmask(SIG_BLOCK, &cancel, NULL);

	int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "pktql_stub", "Dual MIT/GPL", pass, 2, NULL);

	if (program < 0)
		err(1, "cannot load a program");
	if (!iface_find(argv[1], &iface, &error) ||
	    !exit_cleanup_attach(&exit_cleanup, &iface, strcmp(argv[2], "out") == 0, program, &(struct notices){ say },
				 &error))
		errx(error.kind, "%s", error.message);
	warnx("listening");
	sigwaitinfo(&cancel, NULL);
	if (!clsact_check(&exit_cleanup.filter, &position) && !position.present)
		warnx("the filter was gone");
	else if (position.blocker_priority)
		warnx("the filter was %s a %s filter", position.stuck ? "stuck behind" : "behind",
		      position.blocker_kind);
	exit_cleanup_finish(&exit_cleanup);
	return 0;
}
