/* Rows as bytes, column by column and compressed. In this form `feed` sends them, the daemon logs them, and it saves
 * the rows that windows share. docs/store.md gives the bytes. */
#pragma once

#include "cql/types/row_batch.h"
#include "cql/types/schema.h"
#include "userspace/store/cold/column_coding.h"

/* The most values, and bytes of text, in one packing. A value takes at most PACKED_VALUE_SIZE and its text. */
enum { PACKED_VALUE_LIMIT = 128 << 10, PACKED_TEXT_LIMIT = 1 << 20, PACKED_VALUE_SIZE = 24 };

/* A hash of the columns' names and types, in order. */
uint64_t packed_rows_signature(const struct schema *schema);

/* Appends `count` rows from `first` on. There must be some, and they must be within the limits. */
void packed_rows_write(struct packer *packer, struct buffer *to, const struct vector *columns, size_t width,
		       size_t first, size_t count);

/* Gives `rows`, whose columns have their types already, their count and their arrays. Those and the texts lie in
 * `memory`, which is overwritten. The bytes may be damaged or hostile. */
bool packed_rows_read(struct slice from, struct row_batch *rows, struct buffer *memory, struct budget *budget,
		      struct error *error);
