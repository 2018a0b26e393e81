#include "cql/exec/state/value_counts.h"

#include <string.h>
#include <sys/param.h>

/* A table's name holds where it starts in the buffer, whether it is a list, and its size. Before its slots lies one
 * more, whose `count` is how many values it holds, and whose `value` names the table's earlier part, or once it is
 * unused the next unused one of its size. */
enum { LISTED = 1 << 6, PLACE_SHIFT = 7 };
enum { FIRST_SIZE = 2, PART_SIZE = 15 /* stays in the cache */, LISTS_IN_A_ROW = 15 };

static unsigned log_size(int64_t table)
{
	return table & (LISTED - 1);
}

static struct counted_value *header_of(const struct value_counts *counts, int64_t table)
{
	return (struct counted_value *)counts->slots->bytes + (table >> PLACE_SHIFT);
}

static uint64_t hash_of(const struct value_counts *counts, int64_t value)
{
	unsigned __int128 product = (unsigned __int128)((uint64_t)value ^ counts->seed) * UINT64_C(0x9e3779b97f4a7c15);

	return ((uint64_t)(product >> 64) ^ (uint64_t)product) * UINT64_C(0xd1342543de82ef95);
}

/* The value's slot, or the free one where it would go. */
static inline struct counted_value *probe(const struct value_counts *counts, int64_t table, int64_t value,
					  uint64_t hash)
{
	struct counted_value *slots = header_of(counts, table) + 1;
	size_t mask = ((size_t)1 << log_size(table)) - 1, place = hash >> (64 - log_size(table));

	while ((slots[place].count != 0) & (slots[place].value != value))
		place = (place + 1) & mask;
	return &slots[place];
}

/* An empty table, or 0 on error. */
static int64_t allocate(struct value_counts *counts, unsigned log, struct error *error)
{
	size_t size = ((size_t)1 << log) * sizeof(struct counted_value), capacity = counts->slots->capacity;

	if (!counts->slots->size)
		memset(counts->unused, 0, sizeof counts->unused);

	int64_t table = counts->unused[log];

	if (table) {
		counts->unused[log] = header_of(counts, table)->value;
	} else {
		table = (int64_t)(counts->slots->size / sizeof(struct counted_value)) << PLACE_SHIFT | log;
		if (!buffer_extend(counts->slots, sizeof(struct counted_value) + size, counts->budget, error))
			return 0;
	}
	if (capacity != counts->slots->capacity && counts->budget->expect_probes)
		counts->budget->expect_probes(counts->slots->bytes, counts->slots->capacity);
	memset(header_of(counts, table), 0, sizeof(struct counted_value) + size);
	return table;
}

static void release(struct value_counts *counts, int64_t *table)
{
	header_of(counts, *table)->value = counts->unused[log_size(*table)];
	counts->unused[log_size(*table)] = *table;
	*table = 0;
}

static bool resize(struct value_counts *counts, int64_t *table, unsigned log, struct error *error)
{
	int64_t resized = allocate(counts, log, error);
	size_t count;

	if (!resized)
		return false;

	const struct counted_value *slots = value_counts_slots(counts, *table, &count);

	for (size_t i = 0; i < count; i++)
		if (slots[i].count)
			*probe(counts, resized, slots[i].value, hash_of(counts, slots[i].value)) = slots[i];
	if (*table) {
		*header_of(counts, resized) = *header_of(counts, *table);
		release(counts, table);
	}
	*table = resized;
	return true;
}

static bool is_full(const struct value_counts *counts, int64_t table)
{
	return 4 * header_of(counts, table)->count >= (table & LISTED ? INT64_C(4) : 3) << log_size(table);
}

static bool values_repeat(const struct value_counts *counts, int64_t table)
{
	size_t count;
	const struct counted_value *slots = value_counts_slots(counts, table, &count);
	int64_t repeated = 0;

	for (size_t i = 0; i < count; i++)
		repeated += slots[i].count > 1;
	return 8 * repeated > header_of(counts, table)->count;
}

/* Where values seldom come twice, a larger table would save little memory, and miss the cache. So new parts are begun,
 * which just list the values. Now and then one is hashed, to see whether they have begun to repeat. */
static bool make_room(struct value_counts *counts, int64_t *table, struct error *error)
{
	int64_t earlier = *table;
	size_t lists = 0;

	if (!earlier || log_size(earlier) != PART_SIZE || !counts->only_gains ||
	    (!(earlier & LISTED) && values_repeat(counts, earlier)))
		return resize(counts, table, earlier ? log_size(earlier) + 1 : FIRST_SIZE, error);
	for (int64_t part = earlier; part & LISTED; part = value_counts_earlier(counts, part))
		lists++;
	*table = allocate(counts, PART_SIZE, error);
	if (!*table)
		return false;
	header_of(counts, *table)->value = earlier;
	*table |= lists < LISTS_IN_A_ROW ? LISTED : 0;
	return true;
}

/* A slot's count has fallen to 0. Later values whose probes passed over it move back. */
static bool free_slot(struct value_counts *counts, int64_t *table, struct counted_value *slot, struct error *error)
{
	struct counted_value *header = header_of(counts, *table), *slots = header + 1;
	unsigned log = log_size(*table);
	size_t mask = ((size_t)1 << log) - 1, hole = (size_t)(slot - slots);

	for (size_t place = (hole + 1) & mask; slots[place].count; place = (place + 1) & mask) {
		size_t home = hash_of(counts, slots[place].value) >> (64 - log);

		if (((place - home) & mask) < ((place - hole) & mask))
			continue;
		slots[hole] = slots[place];
		slots[hole = place].count = 0;
	}
	if (!--header->count)
		release(counts, table);
	return !*table || 16 * (size_t)header->count > mask || resize(counts, table, log - 2, error);
}

bool value_counts_add(struct value_counts *counts, int64_t *const *tables, const struct counted_value *values,
		      size_t count, struct error *error)
{
	uint64_t hashes[HASH_TABLE_BATCH];

	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_of(counts, values[i].value);
		if (!*tables[i] || *tables[i] & LISTED)
			continue;
		__builtin_prefetch(header_of(counts, *tables[i]));
		__builtin_prefetch(header_of(counts, *tables[i]) + 1 + (hashes[i] >> (64 - log_size(*tables[i]))));
	}
	for (size_t i = 0; i < count; i++) {
		if ((!*tables[i] || is_full(counts, *tables[i])) && !make_room(counts, tables[i], error))
			return false;

		struct counted_value *header = header_of(counts, *tables[i]);
		struct counted_value *slot = *tables[i] & LISTED
						     ? header + 1 + header->count
						     : probe(counts, *tables[i], values[i].value, hashes[i]);

		header->count += !slot->count;
		*slot = (struct counted_value){ .value = values[i].value, .count = slot->count + values[i].count };
		if (!slot->count && !free_slot(counts, tables[i], slot, error))
			return false;
	}
	return true;
}

void value_counts_clear(struct value_counts *counts)
{
	counts->slots->size = 0;
}

const struct counted_value *value_counts_slots(const struct value_counts *counts, int64_t table, size_t *count)
{
	*count = table ? (size_t)1 << log_size(table) : 0;
	return table ? header_of(counts, table) + 1 : NULL;
}

int64_t value_counts_earlier(const struct value_counts *counts, int64_t table)
{
	return header_of(counts, table)->value;
}

/* From `low` to `low + span`. */
struct value_range {
	uint64_t low, span;
};

static struct value_range range_of(const struct value_counts *counts, int64_t table)
{
	int64_t least = INT64_MAX, greatest = INT64_MIN;

	for (size_t count; table; table = value_counts_earlier(counts, table)) {
		const struct counted_value *slots = value_counts_slots(counts, table, &count);

		for (size_t i = 0; i < count; i++) {
			int64_t used = -(int64_t)(slots[i].count != 0); /* a mask, as a branch could not be predicted */

			least = MIN(least, (slots[i].value & used) | (INT64_MAX & ~used));
			greatest = MAX(greatest, (slots[i].value & used) | (INT64_MIN & ~used));
		}
	}
	return (struct value_range){ .low = (uint64_t)least, .span = (uint64_t)greatest - (uint64_t)least };
}

/* A radix selection. Each round divides the range that holds the answer into equal bins, adds up their counts, and
 * goes on with the bin in which the rank falls. */
int64_t value_counts_select(const struct value_counts *counts, int64_t table, int64_t rank)
{
	enum { MOST_BITS = 12 };
	int64_t bins[1 << MOST_BITS];
	struct value_range range = range_of(counts, table);

	while (range.span) {
		int width = 64 - __builtin_clzll(range.span),
		    bits = MIN(MIN((int)log_size(table) + 2, MOST_BITS), width), shift = width - bits;
		size_t bin = 0, count;

		memset(bins, 0, sizeof *bins << bits);
		for (int64_t part = table; part; part = value_counts_earlier(counts, part)) {
			const struct counted_value *slots = value_counts_slots(counts, part, &count);

			for (size_t i = 0; i < count; i++) {
				uint64_t above = (uint64_t)slots[i].value - range.low;

				bins[above >> shift & ((1U << bits) - 1)] +=
					slots[i].count & -(int64_t)(above <= range.span);
			}
		}
		for (; rank > bins[bin]; bin++)
			rank -= bins[bin];
		range.low += (uint64_t)bin << shift;
		range.span = MIN(range.span - ((uint64_t)bin << shift), (UINT64_C(1) << shift) - 1);
	}
	return (int64_t)range.low;
}
