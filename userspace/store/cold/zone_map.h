/* What a column of a slab holds, in few bytes: its least and greatest values and a Bloom filter. */
#pragma once

#include "cql/types/row_search.h"
#include "userspace/store/cold/column_coding.h"

/* One of a column's distinct values. */
struct distinct {
	const struct value *value;
	uint64_t hash;
};

/* The Bloom filter's hash. It is stored, so it must never change. */
uint64_t zone_map_hash(const struct value *value);
void zone_map_pack(struct packer *packer, struct buffer *to, const struct distinct *values, size_t count,
		   bool filtered);
/* False only if no value of the column passes the test, or if the summary is damaged. */
bool zone_map_admits(struct unpacker *unpacker, struct slice summary, enum type type, const struct search_test *test);
/* Whether one value passes the test. */
bool zone_map_passes(const struct value *value, const struct search_test *test);
/* Whether a row matches. */
bool zone_map_matches(const struct value *row, const struct search *search);
