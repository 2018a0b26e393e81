/* Runs all the scans of a plan over captured frames. Each thread that counts has one of its own. */
#pragma once

#include "cql/exec/scan/native.h"
#include "cql/plan/plan.h"
#include "cql/types/time_parse.h"
#include "userspace/input/capture/capture.h"

/* Frames that follow one another. */
struct frame_run {
	const struct frame *frames;
	const uint32_t *ifaces; /* the number of each one's interface; or NULL if the plan reads none */
	size_t count;
	int64_t time_before; /* of the last frame before them that has a time; or UNDATED */
};

/* What their times were. */
struct frame_times {
	struct time_range range;
	uint64_t time_unused; /* frames that have none, and take that of the frame before */
};

struct partial_sink {
	bool (*take)(struct partial_sink *sink, size_t scan, const struct native_rows *rows, struct error *error);
};

/* Whether the answer could depend on how the frames are shared out among counters, so that one must see them all, in
 * order. A sample or a synopsis does. */
bool frame_counter_needs_order(const struct plan *plan);

struct frame_counter;

/* Its tables share `room` bytes, but each holds a batch at least. `seed` is for samples. */
struct frame_counter *frame_counter_open(const struct plan *plan, size_t room, uint64_t seed, struct error *error);
/* Takes NULL too. */
void frame_counter_close(struct frame_counter *counter);
/* Bytes of the partial rows that it holds. */
size_t frame_counter_held(const struct frame_counter *counter);

/* The sink gets plain rows at once, and other partial rows when a table is full or its pane has passed. */
bool frame_counter_count(struct frame_counter *counter, struct frame_run run, struct partial_sink *sink,
			 struct frame_times *times, struct error *error);
/* The sink gets all that it holds. */
bool frame_counter_flush(struct frame_counter *counter, struct partial_sink *sink, struct error *error);

/* How well it has merged: the frames that its scans have each been given, and the partial rows that have left. */
struct merge_tally {
	uint64_t frames, rows;
};

struct merge_tally frame_counter_tally(const struct frame_counter *counter);
