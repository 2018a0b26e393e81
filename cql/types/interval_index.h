/* An index of intervals. It finds those with `low <= a AND high >= b` in O(log n + matches), however they overlap or
 * nest. With a = b, these are the intervals that contain a value. It never changes once it is finished. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/value.h"

#define INTERVAL_NONE UINT32_MAX

/* One end of an interval or of a search, as bytes that sort like its value. */
struct interval_bound {
	const uint8_t *bytes;
	size_t size;
};

/* The last of `values` is the bound. Any before it are keys: a search finds only the intervals that have its keys.
 * Returns the most bytes that they need, or 0 if one is NULL, as nothing then matches. */
size_t interval_bound_room(const struct value *values, size_t count);
/* Values that will be compared must have the same type. */
struct interval_bound interval_bound_encode(uint8_t *room, const struct value *values, size_t count);

struct interval_index;

/* With `strict_low` a search tests `low < a`, and with `strict_high` `high > b`. NULL on error. */
struct interval_index *interval_index_new(bool strict_low, bool strict_high, struct error *error);
/* It starts with one reference, and is freed when the last is released. Release takes NULL too. */
struct interval_index *interval_index_hold(struct interval_index *index);
void interval_index_release(struct interval_index *index);
bool interval_index_is_shared(const struct interval_index *index);

bool interval_index_add(struct interval_index *index, struct interval_bound low, struct interval_bound high,
			uint32_t row, struct error *error);
/* After the last interval. */
bool interval_index_finish(struct interval_index *index, struct error *error);
/* Until it is finished, this includes what finishing may take. */
size_t interval_index_memory(const struct interval_index *index);

/* These return the position of a match, or INTERVAL_NONE once there are no more. */
uint32_t interval_index_first(const struct interval_index *index, struct interval_bound a, struct interval_bound b);
uint32_t interval_index_next(const struct interval_index *index, uint32_t position, struct interval_bound b);
uint32_t interval_index_row(const struct interval_index *index, uint32_t position);
