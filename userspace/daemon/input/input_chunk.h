/* Rows on their way to queries: partial rows copied out of a kernel table, the totals of a loss, or rows that were fed
 * to a stream. One chunk is shared by the queues of all the queries that read it, and is logged once. */
#pragma once

#include "cql/exec/scan/partial_rows.h"
#include "cql/types/row_batch.h"
#include "cql/types/schema.h"
#include "userspace/store/cold/column_coding.h"

enum { CHUNK_ROWS = 16384 }; /* the most partial rows in one */

/* The input log holds these numbers. */
enum chunk_kind { CHUNK_PARTIALS, CHUNK_LOSS, CHUNK_FED, CHUNK_KINDS };

struct chunk {
	enum chunk_kind kind;
	size_t references;
	struct budget *budget;
	uint64_t log_string, log_place; /* where the input log has it; string 0 if it has not */

	/* A chunk from the log stays packed, and is unpacked only while some query reads it. */
	struct buffer packed;
	size_t readers;

	size_t count; /* of rows */
	/* CHUNK_PARTIALS: each row is the start of its pane and its slot. CHUNK_LOSS: a struct loss.
	 * CHUNK_FED: its rows, as packed_rows_write gives them. */
	struct buffer bytes;
	struct buffer columns; /* CHUNK_PARTIALS: what `layout` points to. CHUNK_FED: the vectors of `fed`. */
	struct layout layout;  /* of a loss, only the count of cells */
	uint64_t rate;
	bool ordered;         /* the order of its partial rows matters */
	struct row_batch fed; /* without weights */
	struct buffer values; /* what its vectors point to */
	struct buffer *spare; /* where that is left for the next, if there is none; or NULL */
	int64_t position;     /* of the first fed row: see cql/exec/state/shared_rows.h */
};

/* All return a chunk with one reference, or NULL on error. */
/* An empty one for rows like these. */
struct chunk *chunk_for_partials(const struct partials *like, bool ordered, struct budget *budget, struct error *error);
struct chunk *chunk_of_loss(const struct loss *loss, size_t total_count, struct budget *budget, struct error *error);
/* Checks the bytes, which may be hostile. Memory that is new costs more than reading into it does, so it takes the
 * buffer `spare`, which may be empty and is of the same budget. */
struct chunk *chunk_of_fed(struct slice packed, const struct schema *schema, struct buffer *spare,
			   struct budget *budget, struct error *error);
/* From the bytes of chunk_pack. */
struct chunk *chunk_of_packed(enum chunk_kind kind, struct slice packed, struct budget *budget, struct error *error);

/* Whether those rows have its layout and rate, and there is room for them. */
bool chunk_accepts(const struct chunk *chunk, const struct partials *partials);
bool chunk_add(struct chunk *chunk, const struct partials *partials, struct error *error);

struct chunk *chunk_hold(struct chunk *chunk);
/* Takes NULL too. */
void chunk_release(struct chunk *chunk);
size_t chunk_memory(const struct chunk *chunk);

/* A reader brackets its use with these. `schema` is that of fed rows. */
bool chunk_open(struct chunk *chunk, const struct schema *schema, struct error *error);
void chunk_close(struct chunk *chunk);
/* Points `partials` at as many rows as it holds, from `first` on. Its layout is left alone. */
void chunk_get_partials(const struct chunk *chunk, size_t first, struct partials *partials);

static inline const struct loss *chunk_loss(const struct chunk *chunk)
{
	return (const struct loss *)chunk->bytes.bytes;
}

/* For chunk_coding.c. The layout's parts and cells are left zeroed. */
bool chunk_make_layout(struct chunk *chunk, size_t part_count, size_t cell_count, struct error *error);

/* Of one partial row, in 64-bit words. */
static inline size_t chunk_row_words(const struct chunk *chunk)
{
	return 1 + chunk->layout.slot_size / sizeof(uint64_t);
}
