#include "cql/exec/state/value_counts.h"

#include <string.h>
#include <sys/param.h>

/* A table's name holds where it starts in the buffer and its size. Before its slots lies one more, whose `count` is how
 * many more values it has room for, and whose `value` names the next table of its size once it is unused. */
enum { SIZE_BITS = 6, FIRST_SIZE = 2 };

static unsigned log_size(int64_t table)
{
	return table & ((1 << SIZE_BITS) - 1);
}

static struct counted_value *header_of(const struct value_counts *counts, int64_t table)
{
	return (struct counted_value *)counts->slots->bytes + (table >> SIZE_BITS);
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
	int64_t table = counts->unused[log];

	if (table) {
		counts->unused[log] = header_of(counts, table)->value;
	} else {
		table = (int64_t)(counts->slots->size / sizeof(struct counted_value)) << SIZE_BITS | log;
		if (!buffer_extend(counts->slots, sizeof(struct counted_value) + size, counts->budget, error))
			return 0;
	}
	if (capacity != counts->slots->capacity && counts->budget->expect_probes)
		counts->budget->expect_probes(counts->slots->bytes, counts->slots->capacity);
	*header_of(counts, table) = (struct counted_value){ .count = (INT64_C(3) << log) / 4 };
	memset(header_of(counts, table) + 1, 0, size);
	return table;
}

static bool grow(struct value_counts *counts, int64_t *table, struct error *error)
{
	int64_t grown = allocate(counts, *table ? log_size(*table) + 1 : FIRST_SIZE, error);
	size_t count;

	if (!grown)
		return false;

	const struct counted_value *slots = value_counts_slots(counts, *table, &count);

	for (size_t i = 0; i < count; i++)
		if (slots[i].count)
			*probe(counts, grown, slots[i].value, hash_of(counts, slots[i].value)) = slots[i];
	if (*table) {
		header_of(counts, grown)->count /= 2;
		header_of(counts, *table)->value = counts->unused[log_size(*table)];
		counts->unused[log_size(*table)] = *table;
	}
	*table = grown;
	return true;
}

bool value_counts_add(struct value_counts *counts, int64_t *const *tables, const struct counted_value *values,
		      size_t count, struct error *error)
{
	uint64_t hashes[HASH_TABLE_BATCH];

	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_of(counts, values[i].value);
		if (!*tables[i])
			continue;
		__builtin_prefetch(header_of(counts, *tables[i]));
		__builtin_prefetch(header_of(counts, *tables[i]) + 1 + (hashes[i] >> (64 - log_size(*tables[i]))));
	}
	for (size_t i = 0; i < count; i++) {
		if ((!*tables[i] || !header_of(counts, *tables[i])->count) && !grow(counts, tables[i], error))
			return false;

		struct counted_value *slot = probe(counts, *tables[i], values[i].value, hashes[i]);

		header_of(counts, *tables[i])->count -= !slot->count;
		*slot = (struct counted_value){ .value = values[i].value, .count = slot->count + values[i].count };
	}
	return true;
}

void value_counts_clear(struct value_counts *counts)
{
	counts->slots->size = 0;
	memset(counts->unused, 0, sizeof counts->unused);
}

const struct counted_value *value_counts_slots(const struct value_counts *counts, int64_t table, size_t *count)
{
	*count = table ? (size_t)1 << log_size(table) : 0;
	return table ? header_of(counts, table) + 1 : NULL;
}

/* A radix selection. Each round divides the range that holds the answer into equal parts, adds up their counts, and
 * goes on with the part in which the rank falls. */
int64_t value_counts_select(const struct value_counts *counts, int64_t table, int64_t rank)
{
	enum { MOST_BITS = 11 };
	int64_t parts[1 << MOST_BITS], least = INT64_MAX, greatest = INT64_MIN;
	int bits = (int)MIN(log_size(table) + 2, MOST_BITS);
	size_t count;
	const struct counted_value *slots = value_counts_slots(counts, table, &count);

	for (size_t i = 0; i < count; i++) {
		int64_t used = -(int64_t)(slots[i].count != 0); /* a mask, as a branch could not be predicted */

		least = MIN(least, (slots[i].value & used) | (INT64_MAX & ~used));
		greatest = MAX(greatest, (slots[i].value & used) | (INT64_MIN & ~used));
	}

	uint64_t low = (uint64_t)least, span = (uint64_t)greatest - low;

	while (span) {
		int shift = MAX(64 - __builtin_clzll(span) - bits, 0);
		size_t part = 0;

		memset(parts, 0, sizeof *parts << bits);
		for (size_t i = 0; i < count; i++) {
			uint64_t above = (uint64_t)slots[i].value - low;

			parts[above >> shift & ((1u << bits) - 1)] += slots[i].count & -(int64_t)(above <= span);
		}
		for (; rank > parts[part]; part++)
			rank -= parts[part];
		low += (uint64_t)part << shift;
		span = MIN(span - ((uint64_t)part << shift), (UINT64_C(1) << shift) - 1);
	}
	return (int64_t)low;
}
