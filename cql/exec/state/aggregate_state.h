/* A group's state: words that hold its weight and then each of its folds. All zero is a group with no rows. */
#pragma once

#include <string.h>

#include "cql/plan/scan/logical.h"

enum state_kind {
	STATE_COUNT,
	STATE_SUM,      /* 128 bits */
	STATE_REAL_SUM, /* a long double, so that the order of merging seldom shows in a FLOAT */
	STATE_MIN,      /* these two are kept as the greatest unsigned word, so that they start from zero */
	STATE_MAX,
	STATE_OR,
	STATE_TUPLE_MIN, /* a size and a tuple, for types that are not integers */
	STATE_TUPLE_MAX,
};

/* Places are in words. */
struct state_cell {
	enum state_kind kind;
	enum type type;
	size_t count;    /* of what it has taken in; 0, the weight, if it takes every row */
	size_t offset;   /* of its value */
	size_t variance; /* a count's or sum's, as a double, if it may be an estimate; or 0 */
};

struct state_layout {
	struct state_cell *cells; /* one for each fold */
	size_t count, word_count;
	uint8_t *scratch; /* for one tuple */
};

struct state_layout state_lay_out(struct arena *arena, const struct logical *logical, bool estimates);

static inline double state_variance(const struct state_cell *cell, const int64_t *state)
{
	double variance;

	memcpy(&variance, state + cell->variance, sizeof variance);
	return variance;
}

static inline void state_add_variance(const struct state_cell *cell, int64_t *state, double addend)
{
	addend += state_variance(cell, state);
	memcpy(state + cell->variance, &addend, sizeof addend);
}

static inline __int128 state_sum(const int64_t *words)
{
	__int128 sum;

	memcpy(&sum, words, sizeof sum);
	return sum;
}

static inline void state_add_sum(int64_t *words, __int128 addend)
{
	unsigned __int128 sum = (unsigned __int128)state_sum(words) + (unsigned __int128)addend;

	memcpy(words, &sum, sizeof sum);
}

/* What a MIN's or MAX's word is XORed with. */
static inline uint64_t state_twist(const struct state_cell *cell)
{
	return cell->kind == STATE_MIN ? INT64_MAX : (uint64_t)INT64_MIN;
}

/* What the lower half has folded of some rows, each of which goes into its own state, `scale` times over. */
struct state_totals {
	int64_t *const *states;
	const int64_t *counts, *values;
	size_t count;
	int64_t scale;
};

/* These two leave the weight to the caller. */
void state_take_totals(const struct state_cell *cell, struct state_totals totals);
/* Takes in `weight` rows that all have this value. */
void state_take_value(const struct state_layout *layout, size_t fold, int64_t *state, const struct value *value,
		      int64_t weight);

/* Merges each of `from` into its own of `into`. */
void state_merge_all(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count);
void state_merge(const struct state_layout *layout, int64_t *into, const int64_t *from);
/* Fills in all but `watched`. A TEXT points into the state. */
void state_read(const struct state_cell *cell, const int64_t *state, struct folded *folded);

/* What a COUNT, or an INT's SUM, MIN or MAX, would be if two states were merged. False if NULL, or too large. */
static inline bool state_peek(const struct state_cell *cell, const int64_t *a, const int64_t *b, int64_t *integer)
{
	*integer = a[cell->count] + b[cell->count];
	if (cell->kind == STATE_COUNT || !*integer)
		return cell->kind == STATE_COUNT;
	if (cell->kind == STATE_SUM) {
		__int128 sum = state_sum(a + cell->offset) + state_sum(b + cell->offset);

		*integer = (int64_t)sum;
		return *integer == sum;
	}

	uint64_t first = (uint64_t)a[cell->offset], second = (uint64_t)b[cell->offset];

	*integer = (int64_t)((first > second ? first : second) ^ state_twist(cell));
	return true;
}
