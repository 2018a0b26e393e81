/* Many small hash tables in one buffer, each of which counts how often each 64-bit number has come. A group has one for
 * its percentiles. Adding to it touches one slot, and nothing is put in order until a rank is asked for. */
#pragma once

#include "cql/exec/state/hash_table.h"

struct counted_value {
	int64_t value;
	int64_t count; /* 0 in a free slot */
};

enum { VALUE_COUNTS_SIZES = 40 }; /* a table's size is a power of two */

/* Set the first four members, and leave the rest zero. A table is named by one word, which is 0 while it is empty. */
struct value_counts {
	struct buffer *slots;
	struct budget *budget;
	uint64_t seed;
	bool only_gains; /* no value is taken back, so a table may have several parts, which can hold the same value */
	int64_t unused[VALUE_COUNTS_SIZES]; /* for each size, a list of the tables that are not in use */
};

/* Adds each of up to HASH_TABLE_BATCH values to its table, which may then get another name. A count below 0 takes back
 * what was added. */
bool value_counts_add(struct value_counts *counts, int64_t *const *tables, const struct counted_value *values,
		      size_t count, struct error *error);
/* Forgets all tables, and keeps the buffer. */
void value_counts_clear(struct value_counts *counts);

/* The slots of a table's latest part, in no order. They last until the next value is added. */
const struct counted_value *value_counts_slots(const struct value_counts *counts, int64_t table, size_t *count);
/* The rest of the table, or 0. */
int64_t value_counts_earlier(const struct value_counts *counts, int64_t table);
/* The value of that rank, from 1 to the sum of the table's counts. */
int64_t value_counts_select(const struct value_counts *counts, int64_t table, int64_t rank);
