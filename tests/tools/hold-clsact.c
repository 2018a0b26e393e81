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
	struct janitor janitor;
	struct clsact_standing standing;
	struct iface iface;
	struct error error;
	sigset_t ending;

	if (argc != 3 || strncmp(argv[1], "lab", 3) != 0)
		errx(2, "usage: hold-clsact labNAME in|out");
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);

	int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "pktql_stub", "Dual MIT/GPL", pass, 2, NULL);

	if (program < 0)
		err(1, "cannot load a program");
	if (!iface_find(argv[1], &iface, &error) ||
	    !janitor_attach(&janitor, &iface, strcmp(argv[2], "out") == 0, program, &(struct notices){ say }, &error))
		errx(error.kind, "%s", error.message);
	warnx("listening");
	sigwaitinfo(&ending, NULL);
	if (!clsact_check(&janitor.filter, &standing) && !standing.present)
		warnx("the filter was gone");
	else if (standing.blocker_priority)
		warnx("the filter was %s a %s filter", standing.stuck ? "stuck behind" : "behind",
		      standing.blocker_kind);
	janitor_finish(&janitor);
	return 0;
}
