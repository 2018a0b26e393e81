#include "userspace/store/cold/zone_map.h"

#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/tuple.h"

enum { PROBES = 5 };       /* with a byte for each value, 2% of absent values get through */
enum { LEAST_FILTER = 8 }; /* bytes */
enum { TEXT_KEPT = 64 };

uint64_t zone_map_hash(const struct value *value)
{
	uint8_t bytes[TUPLE_VALUE_SIZE];

	if (value->type == TYPE_TEXT)
		return XXH3_64bits(value->text.bytes, value->text.length);
	return XXH3_64bits(bytes, (size_t)(tuple_put(bytes, value) - bytes));
}

static size_t bit_of(uint64_t hash, uint32_t probe, size_t size)
{
	uint32_t mixed = (uint32_t)hash + probe * (uint32_t)(hash >> 32);

	return (size_t)((uint64_t)mixed * (size * 8) >> 32);
}

static void pack_bound(struct packer *packer, struct buffer *to, const struct value *value)
{
	uint8_t bytes[TUPLE_VALUE_SIZE + TEXT_KEPT];

	pack_bytes(packer, to, bytes, (size_t)(tuple_put(bytes, value) - bytes));
}

/* A NULL low says that all are NULL, and a NULL high that there is no bound. */
void zone_map_pack(struct packer *packer, struct buffer *to, const struct distinct *values, size_t count, bool filtered)
{
	struct value low = { 0 }, high = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct value *value = values[i].value;

		if (value->type != TYPE_NULL && (low.type == TYPE_NULL || value_compare(value, &low) < 0))
			low = *value;
		if (value_compare(value, &high) > 0)
			high = *value;
	}
	if (low.type == TYPE_TEXT)
		low.text.length = MIN(low.text.length, TEXT_KEPT);
	if (high.type == TYPE_TEXT && high.text.length > TEXT_KEPT)
		high = (struct value){ 0 };
	pack_bound(packer, to, &low);
	pack_bound(packer, to, &high);

	size_t size = MAX(count, LEAST_FILTER);
	uint8_t *filter = filtered && count > 1 ? pack_room(packer, to, size) : NULL;

	if (!filter)
		return;
	memset(filter, 0, size);
	for (size_t i = 0; i < count; i++) {
		for (uint32_t probe = 0; probe < PROBES; probe++) {
			size_t bit = bit_of(values[i].hash, probe, size);

			filter[bit / 8] |= 1 << bit % 8;
		}
	}
}

bool zone_map_admits(struct unpacker *unpacker, struct slice summary, enum type type, const struct search_test *test)
{
	struct value low, high;
	const uint8_t *filter = tuple_read(summary.at, summary.end, type, &low);

	filter = filter ? tuple_read(filter, summary.end, type, &high) : NULL;
	if (!filter)
		return unpack_check(unpacker, false);
	if (low.type == TYPE_NULL || (test->high.type != TYPE_NULL && value_compare(&low, &test->high) > 0) ||
	    (high.type != TYPE_NULL && value_compare(&high, &test->low) < 0))
		return false;
	if (filter == summary.end || test->low.type != type || value_compare(&test->low, &test->high))
		return true;

	uint64_t hash = zone_map_hash(&test->low);

	for (uint32_t probe = 0; probe < PROBES; probe++) {
		size_t bit = bit_of(hash, probe, (size_t)(summary.end - filter));

		if (!(filter[bit / 8] >> bit % 8 & 1))
			return false;
	}
	return true;
}

bool zone_map_passes(const struct value *value, const struct search_test *test)
{
	return value->type != TYPE_NULL && value_compare(value, &test->low) >= 0 &&
	       (test->high.type == TYPE_NULL || value_compare(value, &test->high) <= 0);
}

bool zone_map_matches(const struct value *row, const struct search *search)
{
	bool passes = true;

	for (size_t i = 0; passes && i < search->count; i++) {
		const struct search_clause *clause = &search->clauses[i];

		passes = false;
		for (size_t j = 0; !passes && j < clause->count; j++)
			passes = zone_map_passes(&row[clause->tests[j].column], &clause->tests[j]);
	}
	return passes;
}
