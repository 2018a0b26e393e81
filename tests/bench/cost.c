/* cost PEERS_OBJECT IFACE FLOWS: times the XDP program on an interface beside an empty one and a per-CPU hash
 * monitor, under BPF_PROG_TEST_RUN. FLOWS is a power of two.
 *
 * Prints the three costs in ns a packet, and how many packets each was given. They take turns, and each keeps its
 * best round, so that noise from the rest of the machine favours none. */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <math.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/bench/peers.h"

enum { ROUNDS = 12, PACKETS_A_ROUND = 1 << 20, FRAME_SIZE = 64 };

static int program_named(const struct bpf_object *peers, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(peers, name));
}

static int attached_program(const char *iface)
{
	__u32 id = 0;

	if (bpf_xdp_query_id((int)if_nametoindex(iface), 0, &id) || !id)
		errx(1, "%s has no XDP program", iface);
	return bpf_prog_get_fd_by_id(id);
}

static struct bpf_object *load_peers(const char *path, int attached, __u32 flows)
{
	struct bpf_object *peers = bpf_object__open(path);

	if (!peers || bpf_map__set_max_entries(bpf_object__find_map_by_name(peers, "usages"), 2 * flows) ||
	    bpf_object__load(peers))
		err(1, "%s", path);

	int programs[CONTENDER_COUNT] = { program_named(peers, "empty"), program_named(peers, "monitor"), attached };

	for (__u32 i = 0; i < CONTENDER_COUNT; i++)
		if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(peers, "contenders"), &i, &programs[i],
					BPF_ANY))
			err(1, "cannot tail-call contender %u", i);
	return peers;
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_round(const struct bpf_object *peers, const struct drive *drive)
{
	const struct headers headers = {
		.ethernet = { .h_dest = { 2, [5] = 2 }, .h_source = { 2, [5] = 1 }, .h_proto = htons(ETH_P_IP) },
		.ip = { .version = 4,
			.ihl = 5,
			.tot_len = htons(FRAME_SIZE - ETH_HLEN),
			.ttl = 64,
			.protocol = IPPROTO_UDP },
		.udp = { .source = htons(1024),
			 .dest = htons(9),
			 .len = htons(FRAME_SIZE - ETH_HLEN - sizeof headers.ip) },
	};
	__u8 frame[FRAME_SIZE] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof frame, .repeat = PACKETS_A_ROUND);

	memcpy(frame, &headers, sizeof headers);
	if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(peers, ".bss"), &(__u32){ 0 }, drive, BPF_ANY))
		err(1, "cannot set the driver");

	double start = cpu_ns();

	if (bpf_prog_test_run_opts(program_named(peers, "driver"), &run))
		err(1, "test run");
	if (run.retval != XDP_PASS)
		errx(1, "contender %u gave the verdict %u", drive->contender, run.retval);
	return (cpu_ns() - start) / PACKETS_A_ROUND;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: cost PEERS_OBJECT IFACE FLOWS");

	__u32 flows = strtoul(argv[3], NULL, 10);
	struct bpf_object *peers = load_peers(argv[1], attached_program(argv[2]), flows);
	double best[CONTENDER_COUNT] = { INFINITY, INFINITY, INFINITY };

	for (__u64 seed = 1; seed <= ROUNDS; seed++)
		for (__u32 i = 0; i < CONTENDER_COUNT; i++)
			best[i] = fmin(best[i], time_round(peers, &(struct drive){ seed, flows - 1, i }));
	printf("%.2f %.2f %.2f %d\n", best[CONTENDER_EMPTY], best[CONTENDER_MONITOR], best[CONTENDER_ATTACHED],
	       ROUNDS * PACKETS_A_ROUND);
	bpf_object__close(peers);
	return 0;
}
