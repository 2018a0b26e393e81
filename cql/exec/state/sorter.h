/* Puts rows in order by a key of bytes. With a limit, it holds little more than that many. */
#pragma once

#include "cql/exec/memory/budget.h"

/* The key is followed by the payload. */
struct sorted {
	uint32_t key_size, payload_size;
	uint8_t bytes[];
};

/* Set the first three and leave the rest zero. */
struct sorter {
	int64_t limit; /* -1 for none */
	struct budget *budget;
	bool careless; /* any order will do */
	struct buffer rows, order;
	size_t count;
	size_t worst; /* 1 + that row's offset, or 0 */
	size_t prunings;
};

/* The most rows that it holds at once, and the most that it takes for one. */
size_t sorter_row_limit(int64_t limit);
size_t sorter_row_cost(size_t key_size, size_t payload_size);

/* A row that `limit` rows are known not to come after, or NULL. It changes only when `prunings` does. */
const struct sorted *sorter_worst(const struct sorter *sorter);
/* Whether more rows could leave its budget too little to sort them. */
bool sorter_is_full(const struct sorter *sorter);
/* Whether a row with this key could be among the first. */
bool sorter_wants(const struct sorter *sorter, const uint8_t *key, size_t size);
/* `bytes` is the key and then the payload. */
bool sorter_add(struct sorter *sorter, const uint8_t *bytes, size_t key_size, size_t payload_size, struct error *error);
/* Until the next row is added, sorter_row then gives them in order. */
bool sorter_sort(struct sorter *sorter, struct error *error);
/* At most the limit. */
size_t sorter_count(const struct sorter *sorter);
const struct sorted *sorter_row(const struct sorter *sorter, size_t place);
/* It can then be used again. */
void sorter_free(struct sorter *sorter);
