/* Both halves of a query over captured frames and streams from files, which may come in any order of time. */
#pragma once

#include <signal.h>

#include "cql/exec/executor.h"
#include "cql/exec/scan/native.h"
#include "userspace/input/capture/capture.h"

struct offline_options {
	struct sink *sink;
	struct notices *notices;
	size_t max_memory;
	int64_t lateness;
	uint64_t seed; /* for samples */
};

struct offline;

/* The plan's inputs are its sources by their numbers, and this is one more. */
#define OFFLINE_PACKETS SIZE_MAX

struct offline *offline_open(const struct plan *plan, const struct offline_options *options, struct error *error);
/* Takes NULL too. */
void offline_close(struct offline *offline);

/* First, once the plan has its tables. */
bool offline_tables_read(struct offline *offline, struct error *error);
/* Rows wait for the end of the input, and are exact in any order; but not those of a source that is being followed.
 * Once any is, all others must have been read. A window is then printed when each followed source is `lateness` past
 * it, and rows that come later still are left out. */
void offline_follow(struct offline *offline, size_t source, bool followed);

/* At most BATCH_SIZE frames. */
bool offline_take(struct offline *offline, const struct frame *frames, size_t count, struct error *error);
bool offline_take_rows(struct offline *offline, size_t input, const struct value *values, size_t count,
		       struct error *error);
/* For a stored query: the time that its rows stand for, and what is wrong with some of it. */
void offline_span(struct offline *offline, int64_t from, int64_t to);
bool offline_gap(struct offline *offline, struct gap gap, struct error *error);
bool offline_preview(struct offline *offline, struct error *error);
/* `stop` may be NULL. See executor_heed. */
bool offline_finish(struct offline *offline, const volatile sig_atomic_t *stop, struct error *error);

const struct executor *offline_executor(const struct offline *offline);
uint64_t offline_late_count(const struct offline *offline);
/* Of the rows so far; both are -1 until one has a time. */
struct time_range offline_times(const struct offline *offline);
