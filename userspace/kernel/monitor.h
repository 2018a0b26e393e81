/* The kernel half as a whole: its counters, the programs that count into them, and the switch between their halves.
 *
 * A switch is monitor_flip and monitor_wait; then each reader drains the half that was live; then monitor_clear. With a
 * runtime folder everything is pinned, and a daemon that is killed at any point can take up from there. */
#pragma once

#include "userspace/kernel/attach/prog_array.h"
#include "userspace/kernel/maps/counter.h"
#include "userspace/kernel/maps/ring_buffer.h"

enum { COUNTER_LIMIT = MAP_LIMIT - MAP_FIRST_COUNTER }; /* the verifier allows a program 64 maps */

struct monitor {
	struct shares shares;
	const struct bpffs *bpffs; /* or NULL */
	size_t cpu_count;
	struct linker *linker;
	struct array shared;
	struct control *control; /* in that */
	struct ring ring;
	unsigned long ring_end; /* the drained half has no record past this */
	int barrier;            /* a map of maps, kept only to wait with */
	struct counter *counters;
	size_t table_bytes;
	int prog_arrays[PROG_ARRAY_LIMIT]; /* negative until opened */
	unsigned open_prog_arrays;         /* a bit for each that holds the present program */
	bool configured;                   /* by this process */
	bool interrupted;     /* is set when a program array is left empty, as its new program could not be put in */
	bool program_refused; /* is set when the emitter or the verifier will not have one */
	bool queues_dropped;  /* the program was too large with them */
	bool starved;         /* some table could not grow as it wished, so others give up what they do not use */
	bool loads_noted;     /* since the counters were last sized */
};

/* What a half held. */
struct half {
	uint64_t stamp;
	int64_t epoch;
	int64_t began, ended; /* ns since the epoch. A packet in it may lie a moment outside them. */
};

/* If the runtime folder holds tables of `generation` they are taken over; any others are replaced, by a generation
 * whose first stamp is `first_stamp`. */
struct monitor *monitor_open(struct shares shares, const struct bpffs *bpffs, uint64_t generation, uint64_t first_stamp,
			     struct error *error);
/* What is pinned goes on counting. Takes NULL too. */
void monitor_close(struct monitor *monitor);

/* Makes the programs behind `prog_arrays`, a bit for each prog_array_number, count these scan requests and no others,
 * resizing tables by their load. Counters that are replaced are drained by the next switch. On failure nothing has
 * changed. It takes little time if there is nothing to do. */
bool monitor_reconfigure(struct monitor *monitor, const struct scan_request *scan_requests, size_t count,
			 unsigned prog_arrays, struct error *error);
/* The one that counts a table group now, or NULL. */
struct counter *monitor_counter(const struct monitor *monitor, uint32_t table_group);

static inline unsigned monitor_live_half(const struct monitor *monitor)
{
	return (unsigned)monitor->control->half;
}

struct half monitor_half(const struct monitor *monitor, unsigned half);
/* Of the largest buffers that came by, if any table sampled. */
struct extent monitor_extent(const struct monitor *monitor, unsigned half);
/* When TCP came coalesced with no segment size, on the boot clock; zeros if none did. */
struct time_span monitor_coalesced(const struct monitor *monitor, unsigned half);
/* What the programs add to the boot clock now. */
int64_t monitor_epoch(const struct monitor *monitor);

/* The other half, which is clear, goes live, and times its packets with `epoch`. */
void monitor_flip(struct monitor *monitor, int64_t epoch);
/* Until no program is in the half that was live. That takes about 15 ms before Linux 6.19. */
bool monitor_wait(struct monitor *monitor, struct error *error);
/* Adds up what found no slot in that half, and notes each stripe's load for the next monitor_reconfigure. */
void monitor_note_loads(struct monitor *monitor, uint64_t *spilled, uint64_t *overflowed);
void monitor_clear(struct monitor *monitor);

/* For arrange.c. */
void monitor_discard(struct monitor *monitor, struct counter *counter);
bool monitor_pin(const struct monitor *monitor, const struct counter *counter, struct error *error);
bool monitor_barrier(const struct monitor *monitor, struct error *error);
