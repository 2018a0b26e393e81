#include "userspace/kernel/attach/prog_array.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "userspace/kernel/maps/mapped_array.h"

static const char *const names[GATE_COUNT] = { "gate-xdp",    "gate-in",        "gate-out",       "gate-ip-in",
					       "gate-ip-out", "gate-tunnel-in", "gate-tunnel-out" };

int gate_find(const struct runtime *runtime, size_t number)
{
	return runtime_fetch(runtime, names[number]);
}

static int create(struct error *error)
{
	int gate = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "pktql_gate", sizeof(uint32_t), sizeof(uint32_t), 1, NULL);

	if (gate >= 0)
		return gate;
	map_refused(-gate, "a program array", error);
	return -1;
}

int gate_open(const struct runtime *runtime, size_t number, struct error *error)
{
	if (!runtime)
		return create(error);

	int gate = gate_find(runtime, number);

	if (gate >= 0)
		return gate;
	if (gate != -ENOENT) {
		runtime_refused(runtime, gate, "open a program array in", error);
		return -1;
	}
	gate = create(error);

	struct error failure;

	if (gate < 0 || runtime_pin(runtime, names[number], gate, &failure))
		return gate;
	close(gate);
	/* Another process may have come first after all. */
	gate = gate_find(runtime, number);
	if (gate >= 0)
		return gate;
	*error = failure;
	return -1;
}
