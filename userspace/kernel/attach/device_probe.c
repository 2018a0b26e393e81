#include "userspace/kernel/attach/device_probe.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <string.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "userspace/kernel/attach/stub.h"

enum word {
	TCX_IN,
	TCX_OUT,
	FIRST_NEEDED, /* the words before this are optional */
	GENERIC_PROGRAM = FIRST_NEEDED,
	GENERIC_LINK,
	NATIVE_PROGRAM,
	NATIVE_LINK,
	FIRST_UPPER,
	FINGERPRINTED, /* the words before this make up the fingerprint */
	DEVICE = FINGERPRINTED,
	NATIVE_NAME,
	LINK_CHANGES,
	WORD_COUNT,
};

static const char *const members[WORD_COUNT] = {
	[TCX_IN] = "dev->tcx_ingress->parent->revision",
	[TCX_OUT] = "dev->tcx_egress->parent->revision",
	[GENERIC_PROGRAM] = "dev->xdp_state[0].prog",
	[GENERIC_LINK] = "dev->xdp_state[0].link",
	[NATIVE_PROGRAM] = "dev->xdp_state[1].prog",
	[NATIVE_LINK] = "dev->xdp_state[1].link->link.prog",
	[FIRST_UPPER] = "dev->adj_list.upper.next",
	[DEVICE] = "dev",
	[NATIVE_NAME] = "dev->xdp_state[1].link->link.prog->aux->name",
	[LINK_CHANGES] = "dev->nd_net.net->dev_base_seq",
};

_Static_assert((int)WORD_COUNT <= (int)PATH_LIMIT, "the program follows every path");

static struct probe_state *state_of(const struct device_probe *probe)
{
	return (struct probe_state *)probe->state.bytes;
}

void device_probe_open(struct device_probe *probe, struct linker *linker, const struct btf *btf)
{
	struct probe_state state = { 0 };
	struct error ignored;

	for (size_t word = 0; word < WORD_COUNT; word++) {
		state.paths[word] = btf_types_path(btf, "sk_buff", members[word]);
		if (word >= FIRST_NEEDED && !state.paths[word].steps)
			return;
	}
	if (!array_create(&probe->state, "pktql_probe", sizeof state, &ignored))
		return;
	*state_of(probe) = state;
	probe->program =
		linker_load_routine(linker, "device_probe", (struct code){ 0 }, "pktql_probe", &tc_program_type,
				    (int[STUB_MAP_COUNT]){ [STUB_MAP_STATE] = probe->state.descriptor }, &ignored);
	if (probe->program < 0)
		array_close(&probe->state);
}

void device_probe_close(struct device_probe *probe)
{
	if (probe->state.bytes)
		close(probe->program);
	array_close(&probe->state);
}

struct device_facts device_probe_read(const struct device_probe *probe, unsigned ifindex)
{
	static const uint8_t frame[ETH_ZLEN];
	const struct probe_state *state = state_of(probe);
	struct __sk_buff context = { .ifindex = ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof frame, .ctx_in = &context,
		    .ctx_size_in = sizeof context);

	if (!state || bpf_prog_test_run_opts(probe->program, &run) || !state->words[DEVICE])
		return (struct device_facts){ 0 };

	/* An empty list points at itself. */
	uint64_t no_upper = state->words[DEVICE] + state->paths[FIRST_UPPER].offsets[1];
	struct device_facts facts = {
		.fingerprint = XXH3_64bits(state->words, FINGERPRINTED * sizeof *state->words) | 1,
		.knows_tcx = state->paths[TCX_IN].steps && state->paths[TCX_OUT].steps,
		.has_upper = state->words[FIRST_UPPER] != no_upper,
		.has_mirror = !memcmp(&state->words[NATIVE_NAME], MIRROR_STUB_NAME, sizeof *state->words),
	};

	memcpy(&facts.link_changes, &state->words[LINK_CHANGES], sizeof facts.link_changes);
	return facts;
}
