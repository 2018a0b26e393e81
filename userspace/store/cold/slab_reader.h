/* Finds a slab's rows that match a search, and unpacks only the columns that this or its caller needs. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/row_merge.h"
#include "cql/types/row_search.h"
#include "userspace/store/cold/column_coding.h"
#include "userspace/store/cold/slab.h"
#include "userspace/store/cold/slab_column.h"
#include "userspace/store/cold/slab_rows.h"

struct slab_reader;

/* `search` and `wanted` may be NULL for all, and must last. NULL without memory. */
struct slab_reader *slab_reader_open(const struct heading *heading, const struct search *search, const bool *wanted,
				     struct unpacker *unpacker);
/* From now on it may merge the exact rows that it sends by columns. The plan must last. False without memory. */
bool slab_reader_merge(struct slab_reader *reader, const struct row_merge *plan);
/* Takes NULL too. */
void slab_reader_close(struct slab_reader *reader);

/* Whether a slab with this summary may have a row that matches. A row of quality `other` stands for rows whose values
 * are not known, so it matches every search. */
bool slab_reader_admits(struct slab_reader *reader, struct slice summary);

/* The ticks hold all the rows, in order. They and the bytes must last while rows are sent. */
bool slab_reader_load(struct slab_reader *reader, struct slice summary, struct slice body,
		      const struct slab_tick *ticks, size_t tick_count);
/* Does now all the unpacking that sending the rows that match will need. */
bool slab_reader_unpack(struct slab_reader *reader);
/* Calls the sink's `row` for those from `first` up to `last` that match. */
bool slab_reader_send(struct slab_reader *reader, size_t first, size_t last, struct sink *sink);
/* As slab_reader_send, for a sink that reads by columns. */
bool slab_reader_send_columns(struct slab_reader *reader, size_t first, size_t last, struct slab_sink *sink);

/* For merging: two numbers for each row, which are both equal only where a column's values are. */
enum slab_word { SLAB_WORD_VALUE, SLAB_WORD_NULL };

/* The words are less than this, unless it is UINT64_MAX. */
uint64_t slab_rows_word_limit(struct slab_rows rows, size_t place, enum slab_word part);
/* After that, for up to a batch of the rows. */
bool slab_rows_words(struct slab_rows rows, size_t place, enum slab_word part, uint64_t *words);
