/* Someone else's tc program, which goes to the front of the chain and ends it, as Cilium's does: through tcx where the
 * kernel has it, and else as a clsact filter of priority 1. With `again`, it goes back to the front every 20 ms. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/pkt_cls.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/attach/hook.h"

enum { MOST_ROUNDS = 30000 };

struct place {
	struct bpf_tc_hook side;
	int link;
};

static void attach(struct place *place, int program)
{
	LIBBPF_OPTS(bpf_link_create_opts, first, .flags = ATTACH_BEFORE);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .handle = 1, .priority = 1);
	int type = place->side.attach_point == BPF_TC_INGRESS ? ATTACH_TCX_INGRESS : ATTACH_TCX_EGRESS;

	place->link = hook_has_tcx(program) ? bpf_link_create(program, place->side.ifindex, type, &first) : -1;
	if (place->link >= 0)
		return;
	bpf_tc_hook_create(&place->side);
	if (bpf_tc_attach(&place->side, &filter))
		err(1, "cannot attach");
}

static void detach(const struct place *place)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = 1, .priority = 1);

	if (place->link >= 0)
		close(place->link);
	else
		bpf_tc_detach(&place->side, &filter);
}

int main(int argc, char **argv)
{
	const struct bpf_insn accept[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = TC_ACT_OK },
					   { .code = BPF_JMP | BPF_EXIT } };
	sigset_t cancel;

	if (argc < 3 || strncmp(argv[1], "lab", 3) != 0)
		errx(2, "usage: go-first labNAME in|out [again]");
	sigemptyset(&cancel);
	sigaddset(&cancel, SIGTERM);
	sigprocmask(SIG_BLOCK, &cancel, NULL);
	libbpf_set_print(NULL);

	struct place place = { .side = { .sz = sizeof place.side,
					 .ifindex = (int)if_nametoindex(argv[1]),
					 .attach_point = strcmp(argv[2], "out") ? BPF_TC_INGRESS : BPF_TC_EGRESS } };
	int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "go_first", "Dual MIT/GPL", accept, 2, NULL);

	if (program < 0)
		err(1, "cannot load a program");
	attach(&place, program);
	warnx("listening");
	for (int round = 0; round < MOST_ROUNDS; round++) {
		if (sigtimedwait(&cancel, NULL, &(struct timespec){ .tv_nsec = 20000000 }) == SIGTERM)
			break;
		if (argc > 3) {
			detach(&place);
			attach(&place, program);
		}
	}
	detach(&place);
	return 0;
}
