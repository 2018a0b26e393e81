/* Merges those of a slab's rows that a query cannot tell apart, so that the executor gets fewer. A merged row takes the
 * place of the first that it stands for. */
#pragma once

#include "cql/types/row_merge.h"
#include "userspace/store/cold/slab_reader.h"

struct slab_merge;

/* `wanted` may be NULL for all. All three must last. NULL without memory. */
struct slab_merge *slab_merge_open(const struct heading *heading, const struct row_merge *plan, const bool *wanted,
				   struct unpacker *unpacker);
/* Takes NULL too. */
void slab_merge_close(struct slab_merge *merge);

/* `rows` is all that match, however many. Returns the merged rows, which last until the next call; or `rows` itself if
 * merging would gain little, or a total would meet a NULL or overflow. Every tick that had a row keeps one. */
struct slab_rows slab_merge_run(struct slab_merge *merge, struct slab_rows rows, const struct slab_tick *ticks);
/* A total for each merged row, or NULL if the column is a key. */
const int64_t *slab_merge_totals(const struct slab_merge *merge, size_t column);
