/* Keeps a query's state somewhere that outlasts the process, told only of what has changed.
 *
 * The state is numbered pieces, each a list of byte strings. A hash table's piece is its entries as they lie in memory,
 * a later entry replacing an earlier one of its key. */
#pragma once

#include "cql/exec/state/hash_table.h"

/* A pane's piece is its start, which is whole milliseconds, and these come before all such, in this order. Each part of
 * a query adds its own number to its pieces. */
#define PIECE_HEADER INT64_C(-4000000000000000000)
#define PIECE_ZSET(which) (PIECE_HEADER + ((int64_t)(which) + 1) * 1000000)
#define PIECE_TOTAL PIECE_ZSET(100)
#define PIECE_OWNERS INT64_MAX /* the checkpoint's own */

enum { PART_LIMIT_OF_PIECES = 1000 };

static inline size_t piece_part(int64_t piece)
{
	return (size_t)((piece % 1000000 + 1000000) % 1000000);
}

struct checkpoint {
	bool (*append)(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error);
	bool (*drop)(struct checkpoint *checkpoint, int64_t piece, struct error *error);
};

struct part_checkpoint {
	struct checkpoint checkpoint;
	struct checkpoint *whole;
	int64_t part;
};

struct part_checkpoint part_checkpoint(struct checkpoint *whole, size_t part);
/* For strings that cannot be restored. */
bool checkpoint_refuse(struct error *error);

/* What has been kept of one hash table. */
struct keeping {
	size_t size;   /* of the piece */
	bool changed;  /* some entries have, and are flagged */
	bool reshaped; /* some have gone, so the piece must be written anew */
};

/* Both do nothing without a checkpoint. */
bool keeping_save(struct keeping *keeping, struct checkpoint *checkpoint, int64_t piece,
		  const struct hash_table *hash_table, struct error *error);
bool keeping_drop(struct keeping *keeping, struct checkpoint *checkpoint, int64_t piece, struct error *error);

/* Reads the entries of one string. Set the first three. They need not be aligned. */
struct kept {
	const uint8_t *bytes;
	size_t size, word_count;
	const uint8_t *words, *key;
	size_t key_size;
};

bool kept_next(struct kept *kept);
