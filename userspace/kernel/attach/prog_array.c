#include "userspace/kernel/attach/prog_array.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "userspace/kernel/maps/mapped_array.h"

static const char *const names[PROG_ARRAY_COUNT] = { "gate-xdp",    "gate-in",        "gate-out",       "gate-ip-in",
						     "gate-ip-out", "gate-tunnel-in", "gate-tunnel-out" };

int prog_array_find(const struct bpffs *bpffs, size_t number)
{
	return bpffs_fetch(bpffs, names[number]);
}

static int create(struct error *error)
{
	int prog_array =
		bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "pktql_gate", sizeof(uint32_t), sizeof(uint32_t), 1, NULL);

	if (prog_array >= 0)
		return prog_array;
	map_refused(-prog_array, "a program array", error);
	return -1;
}

int prog_array_open(const struct bpffs *bpffs, size_t number, struct error *error)
{
	if (!bpffs)
		return create(error);

	int prog_array = prog_array_find(bpffs, number);

	if (prog_array >= 0)
		return prog_array;
	if (prog_array != -ENOENT) {
		bpffs_refused(bpffs, prog_array, "open a program array in", error);
		return -1;
	}
	prog_array = create(error);

	struct error failure;

	if (prog_array < 0 || bpffs_pin(bpffs, names[number], prog_array, &failure))
		return prog_array;
	close(prog_array);
	/* Another process may have come first after all. */
	prog_array = prog_array_find(bpffs, number);
	if (prog_array >= 0)
		return prog_array;
	*error = failure;
	return -1;
}
