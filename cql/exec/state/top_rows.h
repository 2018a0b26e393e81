/* For ORDER BY with a LIMIT: drops, at little cost, the rows that so many others are known to come before.
 *
 * It goes by the first few ORDER BY columns, as far as those are numbers. Rows that tie in them are all kept, so the
 * sort still decides. */
#pragma once

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/memory/budget.h"
#include "cql/plan/resolve/query.h"
#include "cql/types/row_batch.h"

enum { TOP_ROWS_COLUMNS = 3, TOP_ROWS_MOST = 16384 /* the largest LIMIT that it serves */ };

/* Of two rows, that with the lesser rank comes first. */
struct row_rank {
	int64_t numbers[TOP_ROWS_COLUMNS];
};

struct top_rows {
	const struct order *orders;
	size_t width; /* how many of those it goes by; 0 if it can drop nothing */
	size_t limit;
	struct buffer *best; /* the ranks of the best rows so far. Its owner may empty it at any time. */
	struct budget *budget;
	struct row_rank bar; /* at least `limit` rows have come with this rank or a lesser */
	struct rng rng;
};

/* A `limit` below 0 is none. The seed is secret, so that no input can make it slow. */
struct top_rows top_rows_new(const struct orders *orders, int64_t limit, struct buffer *best, struct budget *budget,
			     uint64_t seed);
/* As if no row had come. */
void top_rows_forget(struct top_rows *top);
/* If the first column is an INT: a value such that any row which comes after it is dropped. Else NULL. */
struct value top_rows_bar(const struct top_rows *top);
/* `columns` has one for each of its orders. `rows` lists `*count` rows of them, and is left with those that are kept.
 */
bool top_rows_take(struct top_rows *top, const struct vector *columns, uint16_t *rows, size_t *count,
		   struct error *error);
/* The same, but the rows do not count as having come. Returns how many are kept. */
size_t top_rows_keep(const struct top_rows *top, const struct vector *columns, uint16_t *rows, size_t count);
