/* The native back end: runs one lower half over batches of parsed packets, a term at a time. */
#pragma once

#include "cql/exec/budget.h"
#include "cql/plan/physical.h"

enum { BATCH_SIZE = 256 };

#define UNDATED INT64_MIN

struct batch {
	struct packet packets[BATCH_SIZE]; /* each weighs one */
	int64_t times[BATCH_SIZE]; /* its own, or its neighbour's if it has none; UNDATED if that has none either */
	size_t count;
};

/* Rows of one layout, end to end. Each is a word for its time and then a slot. */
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

struct native_receiver {
	bool (*take)(struct native_receiver *receiver, const struct native_rows *rows, struct error *error);
};

struct native;

/* Its tables take at most `room` of the budget, and hand their rows on when full. */
struct native *native_open(const struct scan *scan, struct native_receiver *receiver, struct budget *budget,
			   size_t room, uint64_t seed, struct error *error);
/* Takes NULL too. */
void native_close(struct native *native);
bool native_count(struct native *native, const struct batch *batch, struct error *error);
/* Hands on all that it holds. */
bool native_flush(struct native *native, struct error *error);
