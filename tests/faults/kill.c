/* Linked into a copy of pktqld with `ld --wrap`, this kills it at a chosen step. With KILL_AT='after monitor_flip 2'
 * that is on the second return from that function, counting from when the file `armed` is in the current folder. */
#include <bpf/bpf.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/queries/saved_state.h"
#include "userspace/engine/kernel_source.h"
#include "userspace/store/write/store.h"
#include "userspace/store/write/writer_thread.h"

static void pass(const char *point)
{
	static long passages; /* of the one chosen point, which only one thread reaches */
	const char *chosen = getenv("KILL_AT");

	if (chosen && !strncmp(chosen, point, strlen(point)) && !access("armed", F_OK) &&
	    ++passages == strtol(chosen + strlen(point), NULL, 10))
		kill(getpid(), SIGKILL);
}

static void pass_on_return(const char *const *point)
{
	pass(*point);
}

/* tests/service.mk finds the steps by this macro's name. The declarations check each against its header. */
#define STEP(type, name, arguments, ...)                                                                               \
	__typeof__(name) __real_##name, __wrap_##name;                                                                 \
	type __wrap_##name(__VA_ARGS__)                                                                                \
	{                                                                                                              \
		__attribute__((cleanup(pass_on_return), unused)) const char *const after = "after " #name " ";         \
		pass("before " #name " ");                                                                             \
		return __real_##name arguments;                                                                        \
	}

STEP(bool, monitor_reconfigure, (monitor, scan_requests, count, prog_arrays, error), struct monitor *monitor,
     const struct scan_request *scan_requests, size_t count, unsigned prog_arrays, struct error *error)
STEP(void, monitor_flip, (monitor, epoch), struct monitor *monitor, int64_t epoch)
STEP(bool, monitor_wait, (monitor, error), struct monitor *monitor, struct error *error)
STEP(bool, kernel_source_merge, (source, monitor, rows, error), struct kernel_source *source,
     const struct monitor *monitor, size_t rows, struct error *error)
STEP(void, work_slice, (query, memory, deadline), struct standing *query, size_t memory, int64_t deadline)
STEP(bool, saved_state_seal, (context, queries, order, error), struct standing_context *context,
     struct standing *queries, struct seal_order order, struct error *error)
STEP(void, monitor_note_loads, (monitor, spilled, overflowed), struct monitor *monitor, uint64_t *spilled,
     uint64_t *overflowed)
STEP(void, writer_submit, (writer, batch, limit), struct writer *writer, struct batch *batch, size_t limit)
STEP(bool, store_commit, (store, batch, limit, size, error), struct store *store, struct batch *batch, size_t limit,
     size_t *size, struct error *error)
STEP(bool, writer_collect, (writer, size, error), struct writer *writer, size_t *size, struct error *error)
STEP(void, monitor_clear, (monitor), struct monitor *monitor)
STEP(void, table_clear, (table, half), struct table *table, unsigned half)
STEP(void, ring_release, (ring, position), struct ring *ring, unsigned long position)
STEP(bool, bpffs_pin, (bpffs, name, descriptor, error), const struct bpffs *bpffs, const char *name, int descriptor,
     struct error *error)
STEP(int, bpf_map_update_elem, (map, key, value, flags), int map, const void *key, const void *value, __u64 flags)
