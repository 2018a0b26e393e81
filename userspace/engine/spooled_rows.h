/* Keeps batches of rows in a time spool. They stay in columns there, so that putting them in and taking them out is
 * little more than copying. */
#pragma once

#include "cql/plan/resolve/query.h"
#include "cql/types/row_buffer.h"
#include "userspace/engine/time_spool.h"

/* Adds the columns that the input wants. A row's time in the spool is the last multiple of `slide` up to its own. */
bool spooled_rows_add(struct time_spool *spool, const struct input *input, const struct row_batch *rows, int64_t slide,
		      struct error *error);
/* Replaces the buffer's rows by as many of the spool's next time as fit. It must have been opened for the input's
 * wanted columns, with row_buffer_batch_capacity. */
bool spooled_rows_take(struct time_spool *spool, const struct input *input, struct row_buffer *rows,
		       struct error *error);
