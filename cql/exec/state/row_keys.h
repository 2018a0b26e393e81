/* Turns the rows of a batch into tuples, which serve as the keys of hash tables and as sort keys, and back. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "cql/plan/resolve/query.h"
#include "cql/types/row_batch.h"

/* Some consecutive rows as tuples. Set the budget and leave the rest zero. */
struct row_keys {
	struct budget *budget;
	struct buffer bytes;
	struct hash_table_key keys[HASH_TABLE_BATCH];
	size_t count;
};

/* For a type that is not wide: a number that sorts as the value with those bits does. It also turns that back. */
static inline int64_t ordered_bits(enum type type, int64_t bits)
{
	return type == TYPE_FLOAT && bits < 0 ? INT64_MIN - bits : bits;
}

/* Encodes rows from `first`, which is before `end`: as many as suit one batch of a hash table. The keys last until the
 * next call. */
bool row_keys_encode(struct row_keys *keys, const struct vector *columns, size_t width, size_t first, size_t end,
		     struct error *error);
/* Encodes one row as its ORDER BY values and, if `whole`, then itself. `order_size` is set to the size of the first. */
bool row_keys_encode_ordered(struct row_keys *keys, const struct orders *orders, const struct row_batch *rows,
			     size_t row, bool whole, size_t *order_size, struct error *error);
/* Encodes one row of values, after a prefix of bytes. */
bool row_keys_encode_values(struct row_keys *keys, struct hash_table_key prefix, const struct value *values,
			    size_t count, struct error *error);

/* Reads `width` values of each tuple into the columns, from their row `first` on, and moves the tuples past them. */
void row_keys_decode(const uint8_t **tuples, size_t count, const struct vector *columns, size_t width, size_t first);
/* Returns the end. */
const uint8_t *tuple_get_row(const uint8_t *tuple, struct value *row, size_t count);
const uint8_t *tuple_skip(const uint8_t *tuple, size_t count);
