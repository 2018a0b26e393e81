/* The monitor owns everything that counts in the kernel: the counters, the programs that count into them, and the
 * switch between the tables' two halves. bpf/table.h defines these terms.
 *
 * A switch is monitor_flip, then monitor_wait, then a drain of the old half by each reader, then monitor_clear. With a
 * bpffs everything is pinned, so if the daemon is killed at any point, the next one can carry on from there. */
#pragma once

#include "userspace/kernel/attach/prog_array.h"
#include "userspace/kernel/maps/counter.h"
#include "userspace/kernel/maps/ring_buffer.h"

enum { COUNTER_LIMIT = MAP_LIMIT - MAP_FIRST_COUNTER }; /* the verifier allows a program 64 maps */

struct monitor {
	struct shares shares;
	const struct bpffs *bpffs; /* NULL if nothing is pinned */
	size_t cpu_count;
	struct linker *linker;
	struct kernel_structs kernel_structs; /* its owner sets these, from watch_list_kernel_structs */
	struct array shared;
	struct control *control; /* the contents of `shared` */
	struct ring ring;
	unsigned long ring_end; /* all records of the half being drained come before this position */
	int barrier;            /* a map of maps, used only by monitor_barrier */
	struct counter *counters;
	size_t table_bytes;
	int prog_arrays[PROG_ARRAY_LIMIT]; /* negative until opened */
	unsigned open_prog_arrays;         /* a bit for each array that holds the current program */
	bool configured;                   /* this process has installed programs */
	bool interrupted;     /* a program array was left empty, because its new program could not be stored in it */
	bool program_refused; /* the emitter or the verifier has refused a program */
	bool queues_dropped;  /* the program was too large with queues for crowded tables, so it has none */
	bool starved;         /* some table lacked the memory to grow, so the others release what they do not use */
	bool loads_noted;     /* monitor_note_loads has run since the counters were last sized */
	int64_t settles_at;   /* the loads of halves that began before this time on the boot clock are not acted on */
	/* No scan joins a joint table until `join_wait` after they last changed, by the boot clock. */
	int64_t joints_changed_at, join_wait;
};

/* The stamp of a half, and the time for which it was live. */
struct half {
	uint64_t stamp;
	int64_t epoch;
	int64_t began, ended; /* ns since the epoch; a packet's time may lie just outside them */
};

/* Takes over the pinned tables if they are of `generation`. Otherwise replaces them with a new generation, whose first
 * stamp is `first_stamp`. */
struct monitor *monitor_open(struct shares shares, const struct bpffs *bpffs, uint64_t generation, uint64_t first_stamp,
			     struct error *error);
/* Pinned programs and tables go on counting. Takes NULL too. */
void monitor_close(struct monitor *monitor);

/* Makes the programs in `prog_arrays`, a bit for each prog_array_number, count exactly these scans, and resizes tables
 * to suit their load. A replaced counter is drained at the next switch. After a failure nothing has changed. It is
 * cheap if there is nothing to change. */
bool monitor_reconfigure(struct monitor *monitor, const struct scan_request *scan_requests, size_t count,
			 unsigned prog_arrays, struct error *error);
/* The current counter of a table group, or NULL. A joint table is no table group's. */
struct counter *monitor_counter(const struct monitor *monitor, uint32_t table_group);

static inline unsigned monitor_live_half(const struct monitor *monitor)
{
	return (unsigned)monitor->control->half;
}

struct half monitor_half(const struct monitor *monitor, unsigned half);
/* The most bytes and segments in any one buffer during a half. It is recorded only if some scan samples. */
struct buffer_extent monitor_extent(const struct monitor *monitor, unsigned half);
/* The boot times between which TCP arrived merged and with no segment size; zeros if none did. */
struct time_span monitor_coalesced(const struct monitor *monitor, unsigned half);
/* The offset from the boot clock to the epoch that the programs use now. */
int64_t monitor_epoch(const struct monitor *monitor);

/* Makes the other half live. It must have been cleared. `epoch` is the clock offset for its packets. */
void monitor_flip(struct monitor *monitor, int64_t epoch);
/* Waits until no program is still counting into the old half. That takes about 15 ms before Linux 6.19. */
bool monitor_wait(struct monitor *monitor, struct error *error);
/* Adds the old half's spilled and overflowed packets to the totals, and records each stripe's load for the next
 * monitor_reconfigure. */
void monitor_note_loads(struct monitor *monitor, uint64_t *spilled, uint64_t *overflowed);
void monitor_clear(struct monitor *monitor);

/* For reconfigure.c. */
void monitor_discard(struct monitor *monitor, struct counter *counter);
bool monitor_pin(const struct monitor *monitor, const struct counter *counter, struct error *error);
bool monitor_barrier(const struct monitor *monitor, struct error *error);
