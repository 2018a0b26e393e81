/* Finishes what the lower half of one scan began: unpacks its keys, and applies the filter, keys and folds that it
 * could not. */
#pragma once

#include "cql/exec/accuracy/sample_error.h"
#include "cql/exec/scan/partial_rows.h"
#include "cql/exec/state/aggregate_state.h"
#include "cql/exec/state/hash_table.h"
#include "cql/plan/scan/physical.h"

/* The names behind the `iface` column's numbers. */
struct iface_names {
	/* NULL if it has none. It must last until the next batch of rows. */
	const char *(*name)(const struct iface_names *names, uint32_t iface);
};

struct unpack {
	const struct scan *scan;
	const struct state_layout *states;
	const struct iface_names *ifaces;
	bool evaluates; /* some expression reads the keys as values */
	bool *read;     /* by key: which */
	size_t tuple_room;
	struct evaluation evaluation;

	/* The batch in hand, less the rows that the filter refused. */
	struct partials rows;
	int64_t scale;                               /* what each of their packets counts as */
	struct value *values;                        /* each row's keys, if it evaluates */
	uint8_t *tuples;                             /* each row's group, `tuple_room` apart */
	struct hash_table_key groups[PARTIAL_BATCH]; /* in those */
};

/* `plain` rows are wanted as values, not as tuples in `groups`. */
void unpack_start(struct unpack *unpack, struct arena *arena, const struct scan *scan,
		  const struct state_layout *states, const struct iface_names *ifaces, bool plain);
/* Takes a batch in hand. Any step may then set `evaluation.failed`. */
void unpack_load(struct unpack *unpack, const struct partials *partials, struct error *error);

/* A row's values of the logical plan's keys. */
void unpack_values(struct unpack *unpack, size_t row, struct value *values);
/* The same for all rows, as tuples in `groups`. */
void unpack_make_tuples(struct unpack *unpack);

static inline int64_t unpack_weight(const struct unpack *unpack, size_t row)
{
	return partial_total(unpack->rows.layout->cells, unpack->rows.slots[row]) * unpack->scale;
}

/* Adds rows to their groups' states. */
void unpack_fold(struct unpack *unpack, size_t first, size_t count, int64_t *const *states);
/* What a row of a sample says of its draws, even one that the filter refuses or that has counted nothing. */
struct sample_error unpack_peaks(const struct unpack *unpack, const struct partials *partials, size_t row);
/* For a row of a sample: adds what it makes of the variances, and returns how much one of its draws can weigh. A sum's
 * is infinite if the lower half does not compute its values. */
struct sample_error unpack_fold_sample_error(struct unpack *unpack, size_t row, int64_t *state);
/* Adds totals with no keys, which leaves out the folds that need them. */
void unpack_fold_loss(const struct unpack *unpack, const struct loss *loss, int64_t *state);
