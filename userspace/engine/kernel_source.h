/* Joins a query's pipeline to the kernel's counters, for one-off queries and the daemon alike. A query begins and
 * ends at a flip, so it counts whole halves. */
#pragma once

#include "cql/exec/accuracy/sample_rate.h"
#include "cql/exec/executor.h"
#include "userspace/kernel/attach/watch_list.h"
#include "userspace/kernel/maps/drain.h"

/* A switch waits for running programs, so they are kept at least this far apart. */
#define SWITCH_SOONEST (100 * MILLISECOND)

struct tap_scan {
	struct sweep sweep;
	struct tap *tap;
	/* For WITHIN: what the last half held, and the packets since the start. */
	struct governor governor;
	double packets;
	bool sheds, shed; /* the live half's rate is for the load; and the last one's was */
};

struct tap {
	const struct plan *plan;
	struct pipeline *pipeline;
	struct tap_scan scans[SCAN_LIMIT];
	uint64_t shedding; /* one in how many packets the last half kept, because of the load; 0 if it kept all */
	int64_t shed_at;   /* when a half last did, until the end of that has been announced; else 0 */
	/* Whether the query's filters can pass coalesced TCP. It is worked out when the first such buffer comes. */
	enum { COALESCING_UNSEEN, COALESCING_EXCLUDED, COALESCING_MATTERS } coalescing;
	bool estimated;                /* the half in hand holds some that matters */
	const struct monitor *skimmed; /* during tap_skim */
};

/* `lineages` has one for each scan. The tap must not move afterwards. */
void tap_set_up(struct tap *tap, const struct plan *plan, struct pipeline *pipeline, const uint32_t *lineages);
/* The query begins with the half that has just gone live. */
void tap_start(struct tap *tap, const struct monitor *monitor);

/* Marks that time, if the hooks could not count all of it rightly for this query. */
void tap_note_hooks(struct tap *tap, const struct watch_list *list, int64_t from, int64_t to);

/* Just before a flip: sets the next half's rates from the traffic in this one. True if it will shed, and so should be
 * short. */
bool tap_steer(struct tap *tap, const struct monitor *monitor);
/* After tap_begin: a message if shedding has begun or ended, else NULL. */
const char *tap_shedding_news(struct tap *tap, const struct monitor *monitor);

/* Between switches, for the only reader of the ring: takes what the live half has put there. See sweep_skim. */
bool tap_skim(struct tap *tap, struct monitor *monitor, bool *spilling, struct error *error);

/* After monitor_wait: merges the old half, about `rows` at a call, until it `is_merged`. */
void tap_begin(struct tap *tap, const struct monitor *monitor);
bool tap_merge(struct tap *tap, const struct monitor *monitor, size_t rows, struct error *error);
bool tap_is_merged(const struct tap *tap);
/* Then, with every tick up to the half's end answered: goes on in the new half's time, if the clock was stepped. */
bool tap_follow_clock(struct tap *tap, const struct monitor *monitor, struct error *error);
/* Or else: the query ends with that half. */
bool tap_finish(struct tap *tap, const struct monitor *monitor, struct error *error);

/* The epoch for the next half: the present one, unless the real clock has been stepped. */
int64_t tap_next_epoch(const struct monitor *monitor, struct notices *notices);
/* How long after the last switch began the next is due, for ticks `slide` apart, or with 0 for none. */
int64_t tap_switch_delay(const struct monitor *monitor, int64_t slide);
