/* The interface of the four kinds of synopsis. Each keeps one pane in a Z-set: a header entry, and then the values. */
#pragma once

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/state/zset.h"

enum { SYNOPSIS_WORDS = 3 };

/* One pane, and what is needed to work on it. */
struct sketch {
	struct zset *zset;
	int64_t size; /* the entries to keep */
	struct rng *rng;
	struct error *error;
};

/* The estimate for one value, or for `span` wavelet steps that start at it. */
struct sketch_entry {
	const uint8_t *key; /* a tuple, or NULL for NULLs */
	int64_t count, span;
	int64_t sample_error; /* a sample's rate; for the others, the most by which a count up to any value is off */
};

struct sketch_reader {
	bool (*take)(struct sketch_reader *reader, const struct sketch_entry *entry);
};

struct synopsis_type {
	/* `amount` is above 0. The key is a tuple. */
	bool (*add)(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount);
	bool (*read)(const struct sketch *sketch, struct sketch_reader *reader);
};

extern const struct synopsis_type concise_synopsis, counting_synopsis, histogram_synopsis, wavelet_synopsis;

/* A wavelet counts values in steps: one for each integer near zero, and further out about a thousandth of the value
 * wide. These give a value's step, and the value in a step that is nearest to zero. */
int64_t wavelet_step(int64_t value);
int64_t wavelet_value(int64_t step);

/* Each kind has its own use for the header's words after the first. */
static inline struct entry *sketch_header(const struct sketch *sketch)
{
	return hash_table_at(&sketch->zset->table, 0);
}

#define sketch_for_each(sketch, name)                                                                                  \
	for (struct entry *name = hash_table_next(&(sketch)->zset->table, sketch_header(sketch)); name;                \
	     name = hash_table_next(&(sketch)->zset->table, name))

static inline int64_t sketch_count(const struct sketch *sketch)
{
	return (int64_t)zset_count(sketch->zset) - 1;
}

/* How much of a count falls to the first `some` of the `span` values that share it. */
static inline int64_t sketch_share(int64_t count, int64_t some, int64_t span)
{
	return (int64_t)((__int128)count * some / span);
}
