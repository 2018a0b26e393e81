/* The native back end: runs one scan over batches of captured frames, a term at a time. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/exec/scan/frame_batch.h"
#include "cql/plan/scan/pushdown.h"

/* Contiguous rows of one layout. Each is a word for its time, and then a slot. When sampling, a slot with a count of 0
 * holds the maxima of all packets, sampled or not. Under WITHIN each slot's last word is its rate. */
struct native_rows {
	const struct layout *layout;
	size_t table; /* the layout's index in the scan */
	const uint64_t *words;
	size_t count;
};

static inline size_t native_row_words(const struct layout *layout)
{
	return 1 + layout->slot_size / 8;
}

static inline uint64_t native_row_rate(const struct scan_spec *scan_spec, const struct layout *layout,
				       const uint64_t *row)
{
	return scan_spec->sample.within ? row[native_row_words(layout) - 1] : scan_spec->sample.one_in;
}

struct native_receiver {
	bool (*take)(struct native_receiver *receiver, const struct native_rows *rows, struct error *error);
};

struct native;

/* The tables take at most `room` bytes of the budget. A full table is flushed to the receiver. */
struct native_options {
	struct native_receiver *receiver;
	struct budget *budget;
	size_t room;
	uint64_t seed, rng; /* the seeds of its hash and of its samples */
	double log_two_over_delta;
};

struct native *native_open(const struct scan *scan, const struct native_options *options, struct error *error);
/* Accepts NULL. */
void native_close(struct native *native);
/* Whether every frame must be fully parsed, as for a sample. */
bool native_parses_all(const struct native *native);
bool native_count(struct native *native, const struct frame_batch *batch, struct error *error);
/* The size in bytes of the rows that have not been flushed. */
size_t native_held(const struct native *native);
/* Gives all rows to the receiver. */
bool native_flush(struct native *native, struct error *error);
