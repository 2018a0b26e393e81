/* Keeps a query's state somewhere that outlasts the process, told only of what has changed.
 *
 * The state is numbered pieces, each a list of byte strings. A tally's piece is its entries as they lie in memory, a
 * later entry replacing an earlier one of its key. */
#pragma once

#include "cql/exec/tally.h"

/* A pane's piece is its start. These come before all of those, in this order. */
#define PIECE_HEADER INT64_MIN
#define PIECE_PREVIOUS (INT64_MIN + 1)
#define PIECE_SORTED (INT64_MIN + 2)
#define PIECE_TOTAL (INT64_MIN + 3)
#define PIECE_OWNERS INT64_MAX /* the keeper's own */

struct keeper {
	bool (*append)(struct keeper *keeper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
	bool (*drop)(struct keeper *keeper, int64_t piece, struct error *error);
};

/* What has been kept of one tally. */
struct keeping {
	size_t size;   /* of the piece */
	bool changed;  /* some entries have, and are flagged */
	bool reshaped; /* some have gone, so the piece must be written anew */
};

/* Both do nothing without a keeper. */
bool keeping_save(struct keeping *keeping, struct keeper *keeper, int64_t piece, const struct tally *tally,
		  struct error *error);
bool keeping_drop(struct keeping *keeping, struct keeper *keeper, int64_t piece, struct error *error);

/* Reads the entries of one string. Set the first three. They need not be aligned. */
struct kept {
	const uint8_t *bytes;
	size_t size, word_count;
	const uint8_t *words, *key;
	size_t key_size;
};

bool kept_next(struct kept *kept);
