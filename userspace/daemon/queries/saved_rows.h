/* Saves the rows that ROWS windows share (cql/exec/state/shared_rows.h), once for all queries. A query's saved state
 * names only their positions, and pins their blocks: a block stays in the store while any saved state needs it.
 * docs/store.md gives the bytes. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

/* Whether a piece of INPUT_LOG_OWNER is such a block. */
static inline bool saved_rows_has_piece(int64_t piece)
{
	return piece < 0;
}

/* As its state is saved: writes the rows that the store lacks, and moves its pins to the blocks that it has now. */
bool saved_rows_write(struct standing *query, struct error *error);
/* As its saved state is dropped. */
bool saved_rows_unpin(struct standing *query, struct error *error);
/* As it is freed. The store stays as it is. */
void saved_rows_forget(struct standing *query);
/* After damage to the store: the next save of each query writes all its rows again. */
void saved_rows_distrust(struct standing *queries);

/* At start-up, first each query whose executor has been restored pins its blocks, which are still empty. Then they get
 * their strings; `damaged` is set if one is. Last, a query may go on only if it has all its rows. */
bool saved_rows_pin(struct standing *query, struct error *error);
bool saved_rows_restore(struct standing_context *context, int64_t piece, const uint8_t *bytes, size_t size,
			bool *damaged, struct error *error);
bool saved_rows_are_whole(const struct standing *query);
