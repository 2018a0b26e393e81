/* Finds the distinct keys among many rows, if they are few. Only those then need be encoded and looked up. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "cql/types/row_batch.h"

struct few_keys {
	size_t count;
	uint16_t rows[HASH_TABLE_BATCH]; /* the first that has each key */
	uint8_t codes[BATCH_ROWS];       /* for each row, from the first that was looked at: which key it has */
};

/* Looks at the rows from `first` until `end`, or until one would be a key too many. Returns how many it has coded,
 * which is at least one. Equal keys may count as two, as 0 and -0 do. */
size_t few_keys_find(struct few_keys *keys, const struct vector *columns, size_t width, size_t first, size_t end);
