/* cost PEERS_OBJECT xdp|tc FLOWS ROUNDS PACKETS CONTENDER SHAPE...: times programs under BPF_PROG_TEST_RUN. A contender
 * is `empty`, `monitor` (a per-CPU hash), or an interface, for the program on it. Each is followed by the shape of its
 * frames, as frames.py writes it. FLOWS is a power of two, and PACKETS make a round.
 *
 * Prints each one's cost in ns a packet, and how many packets each was given. They take turns, and each keeps its
 * best round, so that noise from the rest of the machine favours none. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/pkt_cls.h>
#include <math.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/bench/peers.h"
#include "userspace/kernel/attach/tcx_order.h"

enum { FIRST_CONTENDER = 6, FRAME_LIMIT = 3500, NAME_SIZE = 32 };

struct bench {
	struct bpf_object *peers;
	const char *hook;
	bool at_tc;
};

struct contender {
	struct drive drive;
	__u8 frame[FRAME_LIMIT];
	__u32 size;
	struct __sk_buff skb;
	double best;
};

/* The names in the peers' object start with their hook's. */
static const char *hook_name(const struct bench *bench, const char *name, char text[NAME_SIZE])
{
	snprintf(text, NAME_SIZE, "%s_%s", bench->hook, name);
	return text;
}

static int program_named(const struct bench *bench, const char *name)
{
	return bpf_program__fd(
		bpf_object__find_program_by_name(bench->peers, hook_name(bench, name, (char[NAME_SIZE]){ 0 })));
}

static int attached_program(const struct bench *bench, const char *iface)
{
	struct tcx_chain chain = { 0 };
	unsigned ifindex = if_nametoindex(iface);
	__u32 id = 0;

	if (!bench->at_tc)
		bpf_xdp_query_id((int)ifindex, 0, &id);
	else if (!tcx_read(ifindex, HOOK_TC_IN, &chain) && chain.count)
		id = chain.programs[0];
	if (!id)
		errx(1, "%s has no %s program", iface, bench->hook);
	return bpf_prog_get_fd_by_id(id);
}

static struct bpf_object *load_peers(const char *path, __u32 flows)
{
	struct bpf_object *peers = bpf_object__open(path);

	if (!peers || bpf_map__set_max_entries(bpf_object__find_map_by_name(peers, "usages"), 2 * flows) ||
	    bpf_object__load(peers))
		err(1, "%s", path);
	return peers;
}

static void enter(const struct bench *bench, __u32 place, const char *name)
{
	int program = if_nametoindex(name) ? attached_program(bench, name) : program_named(bench, name);
	int map = bpf_object__find_map_fd_by_name(bench->peers, hook_name(bench, "contenders", (char[NAME_SIZE]){ 0 }));

	if (bpf_map_update_elem(map, &place, &program, BPF_ANY))
		err(1, "cannot tail-call %s", name);
}

/* Reads a number, and skips the character after it. */
static __u32 next_number(char **text)
{
	__u32 number = strtoul(*text, text, 10);

	*text += **text != 0;
	return number;
}

/* STRIPPED_VLAN:SEGMENT_SIZE:SEGMENTS, and then for each frame ,FLOW_OFFSET:HEX. All the frames have one size. */
static void read_shape(struct contender *contender, char *text)
{
	struct drive *drive = &contender->drive;

	drive->stripped_vlan = next_number(&text);
	contender->skb.gso_size = next_number(&text);
	contender->skb.gso_segs = next_number(&text);
	while (*text && drive->template_count < MIX_LIMIT) {
		struct frame_template *template = &drive->templates[drive->template_count++];

		template->flow_offset = next_number(&text);
		for (contender->size = 0; *text && *text != ',' && contender->size < FRAME_LIMIT; text += 2)
			contender->frame[contender->size++] = (__u8)strtoul((char[]){ text[0], text[1], 0 }, NULL, 16);
		memcpy(template->words, contender->frame + TEMPLATE_OFFSET, sizeof template->words);
		text += *text == ',';
	}
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_round(const struct bench *bench, const struct contender *contender, int packets)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = contender->frame, .data_size_in = contender->size,
		    .ctx_in = bench->at_tc ? &contender->skb : NULL,
		    .ctx_size_in = bench->at_tc ? sizeof contender->skb : 0, .repeat = packets);

	if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(bench->peers, ".bss"), &(__u32){ 0 }, &contender->drive,
				BPF_ANY))
		err(1, "cannot set the driver");

	double start = cpu_ns();

	if (bpf_prog_test_run_opts(program_named(bench, "driver"), &run))
		err(1, "test run");
	if ((int)run.retval != (bench->at_tc ? TC_ACT_UNSPEC : XDP_PASS))
		errx(1, "contender %u gave the verdict %d", contender->drive.contender, (int)run.retval);
	return (cpu_ns() - start) / packets;
}

int main(int argc, char **argv)
{
	if (argc <= FIRST_CONTENDER || argc > FIRST_CONTENDER + 2 * CONTENDER_LIMIT || (argc - FIRST_CONTENDER) % 2)
		errx(2, "usage: cost PEERS_OBJECT xdp|tc FLOWS ROUNDS PACKETS CONTENDER SHAPE...");

	__u32 flows = strtoul(argv[3], NULL, 10), count = (argc - FIRST_CONTENDER) / 2;
	__u64 rounds = strtoul(argv[4], NULL, 10);
	int packets = (int)strtol(argv[5], NULL, 10);
	struct bench bench = { .peers = load_peers(argv[1], flows), .hook = argv[2], .at_tc = !strcmp(argv[2], "tc") };
	struct contender contenders[CONTENDER_LIMIT];

	for (__u32 i = 0; i < count; i++) {
		contenders[i] =
			(struct contender){ .drive = { .flow_mask = flows - 1, .contender = i }, .best = INFINITY };
		enter(&bench, i, argv[FIRST_CONTENDER + 2 * i]);
		read_shape(&contenders[i], argv[FIRST_CONTENDER + 2 * i + 1]);
	}
	for (__u64 seed = 1; seed <= rounds; seed++) {
		for (struct contender *contender = contenders; contender < contenders + count; contender++) {
			contender->drive.random = seed;
			contender->best = fmin(contender->best, time_round(&bench, contender, packets));
		}
	}
	for (__u32 i = 0; i < count; i++)
		printf("%.2f ", contenders[i].best);
	printf("%llu\n", rounds * packets);
	bpf_object__close(bench.peers);
	return 0;
}
