/* inject PROGRAM_ID IFACE: puts frames through a loaded XDP or tc program with BPF_PROG_TEST_RUN, as if they had
 * crossed that interface. Nothing reaches a link. Each frame on stdin follows its length, four bytes in host order.
 *
 * Fails unless the program passes every frame on unchanged. */
#include <bpf/bpf.h>
#include <err.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_LIMIT = 1 << 16 };

struct target {
	int program;
	bool xdp;
	__u32 ifindex;
};

static struct target find_target(const char *id, const char *iface)
{
	struct target target = { .program = bpf_prog_get_fd_by_id(strtoul(id, NULL, 10)) };
	struct bpf_prog_info info = { 0 };
	__u32 size = sizeof info;

	if (target.program < 0 || bpf_obj_get_info_by_fd(target.program, &info, &size))
		err(1, "program %s", id);
	target.xdp = info.type == BPF_PROG_TYPE_XDP;
	target.ifindex = if_nametoindex(iface);
	if (!target.ifindex)
		err(1, "%s", iface);
	return target;
}

static void inject(const struct target *target, const __u8 *frame, __u32 length)
{
	__u8 after[FRAME_LIMIT];
	struct xdp_md xdp = { .data_end = length, .ingress_ifindex = target->ifindex };
	struct __sk_buff skb = { .ifindex = target->ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = length, .data_out = after,
		    .data_size_out = sizeof after, .ctx_in = &skb, .ctx_size_in = sizeof skb);

	if (target->xdp) {
		run.ctx_in = &xdp;
		run.ctx_size_in = sizeof xdp;
	}
	if (bpf_prog_test_run_opts(target->program, &run))
		err(1, "a test run of %u bytes", length);
	if ((int)run.retval != (target->xdp ? XDP_PASS : TC_ACT_UNSPEC))
		errx(1, "a frame of %u bytes got the verdict %d", length, (int)run.retval);
	if (run.data_size_out != length || memcmp(frame, after, length) != 0)
		errx(1, "a frame of %u bytes was changed", length);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: inject PROGRAM_ID IFACE <FRAMES");

	struct target target = find_target(argv[1], argv[2]);
	__u8 frame[FRAME_LIMIT];
	__u32 length;

	while (fread(&length, sizeof length, 1, stdin) == 1) {
		if (length > sizeof frame || fread(frame, 1, length, stdin) != length)
			errx(1, "a frame on stdin is cut or too long");
		inject(&target, frame, length);
	}
	return 0;
}
