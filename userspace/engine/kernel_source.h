/* Joins a query's executor to the kernel's counters, for one-off queries and the daemon alike. A query begins and
 * ends at a flip, so it counts whole halves. */
#pragma once

#include "cql/exec/accuracy/sample_rate.h"
#include "userspace/engine/executor_call.h"
#include "userspace/kernel/attach/watch_list.h"
#include "userspace/kernel/maps/drain.h"

/* A switch waits for running programs, so they are kept at least this far apart. */
#define SWITCH_SOONEST (100 * MILLISECOND)

struct kernel_source_scan {
	struct drain drain;
	struct kernel_source *kernel_source;
	/* For WITHIN: what the last half held, and the packets since the start. */
	struct sample_rate sample_rate;
	double packets;
	bool sheds, shed; /* the live half's rate is for the load; and the last one's was */
};

struct kernel_source {
	const struct plan *plan;
	struct call_target *target;
	struct executor
		*executor; /* if the query has no queue. Then the target is `direct`, which calls this at once. */
	struct call_target direct;
	struct kernel_source_scan scans[SCAN_LIMIT];
	uint64_t shedding; /* one in how many packets the last half kept, because of the load; 0 if it kept all */
	int64_t shed_at;   /* when a half last did, until the end of that has been announced; else 0 */
	/* Whether the query's filters can pass coalesced TCP. It is worked out when the first such buffer comes. */
	enum { COALESCING_UNSEEN, COALESCING_EXCLUDED, COALESCING_MATTERS } coalescing;
	bool estimated;                /* the half in hand holds some that matters */
	const struct monitor *skimmed; /* during kernel_source_skim */
};

/* `table_groups` has one for each scan. The kernel source must not move afterwards. */
void kernel_source_set_up(struct kernel_source *kernel_source, const struct plan *plan, struct executor *executor,
			  const uint32_t *table_groups);
/* The same for a query whose calls wait in a queue. */
void kernel_source_set_up_queued(struct kernel_source *kernel_source, const struct plan *plan,
				 struct call_target *target, const uint32_t *table_groups);
/* The query begins with the half that has just gone live. */
void kernel_source_start(struct kernel_source *kernel_source, const struct monitor *monitor);

/* Marks that time, if the hooks could not count all of it rightly for this query. */
void kernel_source_note_hooks(struct kernel_source *kernel_source, const struct watch_list *list, int64_t from,
			      int64_t to);

/* Just before a flip: sets the next half's rates from the traffic in this one. True if it will shed, and so should be
 * short. */
bool kernel_source_steer(struct kernel_source *kernel_source, const struct monitor *monitor);
/* After kernel_source_begin: a message if shedding has begun or ended, else NULL. */
const char *kernel_source_shedding_news(struct kernel_source *kernel_source, const struct monitor *monitor);

/* Between switches, for the only reader of the ring: takes what the live half has put there. See drain_skim. */
bool kernel_source_skim(struct kernel_source *kernel_source, struct monitor *monitor, bool *spilling,
			struct error *error);

/* After monitor_wait: merges the old half, about `rows` at a call, until it `is_merged`. */
void kernel_source_begin(struct kernel_source *kernel_source, const struct monitor *monitor);
bool kernel_source_merge(struct kernel_source *kernel_source, const struct monitor *monitor, size_t rows,
			 struct error *error);
bool kernel_source_is_merged(const struct kernel_source *kernel_source);
/* Then, with every tick up to the half's end answered: goes on in the new half's time, if the clock was stepped. */
bool kernel_source_follow_clock(struct kernel_source *kernel_source, const struct monitor *monitor,
				struct error *error);
/* Or else: the query ends with that half. */
bool kernel_source_finish(struct kernel_source *kernel_source, const struct monitor *monitor, struct error *error);

/* The epoch for the next half: the present one, unless the real clock has been stepped. */
int64_t kernel_source_next_epoch(const struct monitor *monitor, struct notices *notices);
/* How long after the last switch began the next is due, for ticks `slide` apart, or with 0 for none. */
int64_t kernel_source_switch_delay(const struct monitor *monitor, int64_t slide);
