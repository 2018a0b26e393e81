/* The native back end: runs one lower half over batches of frames, a term at a time. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/exec/scan/frame_batch.h"
#include "cql/plan/scan/physical.h"

/* Rows of one layout, end to end. Each is a word for its time and then a slot. In a sample, a slot that has counted
 * nothing holds the maxima of all the packets that could have been sampled; and under WITHIN each slot's last word is
 * its rate. */
struct native_rows {
	const struct layout *layout;
	size_t table; /* the layout's place among the lower half's */
	const uint64_t *words;
	size_t count;
};

static inline size_t native_row_words(const struct layout *layout)
{
	return 1 + layout->slot_size / 8;
}

static inline uint64_t native_row_rate(const struct lower *lower, const struct layout *layout, const uint64_t *row)
{
	return lower->sample.within ? row[native_row_words(layout) - 1] : lower->sample.one_in;
}

struct native_receiver {
	bool (*take)(struct native_receiver *receiver, const struct native_rows *rows, struct error *error);
};

struct native;

/* Its tables take at most `room` of the budget, and hand their rows on when full. */
struct native_options {
	struct native_receiver *receiver;
	struct budget *budget;
	size_t room;
	uint64_t seed, rng; /* the seeds of its hash and of its samples */
	double risk;
};

struct native *native_open(const struct scan *scan, const struct native_options *options, struct error *error);
/* Takes NULL too. */
void native_close(struct native *native);
/* Whether it must have every frame parsed, as when their order matters. */
bool native_parses_all(const struct native *native);
bool native_count(struct native *native, const struct frame_batch *batch, struct error *error);
/* Bytes of the rows that it holds. */
size_t native_held(const struct native *native);
/* Hands on all that it holds. */
bool native_flush(struct native *native, struct error *error);
