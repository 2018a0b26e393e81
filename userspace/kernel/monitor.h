/* The kernel half as a whole: its tables, the programs that count into them, and the switch that drains them. */
#pragma once

#include "cql/emit/program.h"
#include "userspace/kernel/sizing.h"
#include "userspace/kernel/table.h"

struct monitor;

struct monitor *monitor_open(struct shares shares, struct error *error);
/* Takes NULL too. */
void monitor_close(struct monitor *monitor);

/* Makes tables for a lower half, taking at most `room` bytes to start with. Counters are numbered from 0 as they are
 * added, all before the first stub is asked for. `pane_length` may be 0. */
bool monitor_add(struct monitor *monitor, const struct lower *lower, const struct layouts *layouts, int64_t pane_length,
		 size_t room, struct error *error);
/* The program to put on a hook for such frames, or -1. The monitor owns it. It counts only while that is started. */
int monitor_stub(struct monitor *monitor, struct variant variant, struct error *error);

/* Takes the real clock's offset anew, and starts counting. */
bool monitor_start(struct monitor *monitor, struct error *error);
void monitor_stop(struct monitor *monitor);
/* Hands over all that is left. */
bool monitor_drain_stopped(struct monitor *monitor, struct receiver *receiver, struct error *error);

/* The time as the programs have it, in ns since the epoch. */
int64_t monitor_now(const struct monitor *monitor);
/* What they add to the boot clock to get it. */
int64_t monitor_epoch(const struct monitor *monitor);

/* Hands over every packet that was counted before the call, and some later ones; then resizes tables by their load.
 * Later packets are timed with `epoch`. */
bool monitor_switch(struct monitor *monitor, int64_t epoch, struct receiver *receiver, struct error *error);

/* Readable when records wait in the ring. Only the first of a burst makes it so at once. */
int monitor_descriptor(const struct monitor *monitor);
bool monitor_read_ring(struct monitor *monitor, struct receiver *receiver, struct error *error);
/* A table has spilled since the last switch, so an early one would help. */
bool monitor_is_spilling(const struct monitor *monitor);
