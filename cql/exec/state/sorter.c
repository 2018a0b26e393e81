#include "cql/exec/state/sorter.h"

#include <sys/param.h>

static inline bool comes_before(const struct zset *zset, const struct sorted *a, const struct sorted *b)
{
	if (a->start != b->start)
		return a->start < b->start;
	if (a->more != b->more)
		return a->more < b->more;

	const struct entry *first = zset_at(zset, a->link), *second = zset_at(zset, b->link);

	return tuple_compare(zset_key(zset, first), first->key_size, zset_key(zset, second), second->key_size) < 0;
}

/* A merge sort from `from` into `to`, which start out the same. qsort would take its second array outside the budget.
 */
static void sort_into(const struct zset *zset, struct sorted *from, struct sorted *to, size_t count)
{
	if (count < 2)
		return;

	const struct sorted *left = from, *middle = from + count / 2, *right = middle, *end = from + count;

	sort_into(zset, to, from, count / 2);
	sort_into(zset, to + count / 2, from + count / 2, count - count / 2);
	while (left < middle && right < end) {
		bool takes_right = comes_before(zset, right, left);

		*to++ = *(takes_right ? right : left);
		right += takes_right;
		left += !takes_right;
	}
	memcpy(mempcpy(to, left, (size_t)(middle - left) * sizeof *to), right, (size_t)(end - right) * sizeof *to);
}

/* Parts the entries by the first 8 bits in which their keys differ, until few enough are left to be merged. */
static void sort_by_radix(const struct zset *zset, struct sorted *order, struct sorted *spare, size_t count)
{
	enum { FEW = 48, PARTS = 256 };
	uint64_t differ[2] = { 0 };

	for (size_t i = 0; count > FEW && i < count; i++) {
		differ[0] |= order[i].start ^ order->start;
		differ[1] |= order[i].more ^ order->more;
	}
	memcpy(spare, order, count * sizeof *order);
	if (!differ[0] && !differ[1]) {
		sort_into(zset, spare, order, count);
		return;
	}

	size_t word = !differ[0], ends[PARTS + 1] = { 0 };
	int shift = MAX(56 - __builtin_clzll(differ[word]), 0);

	for (size_t i = 0; i < count; i++)
		ends[1 + ((word ? spare[i].more : spare[i].start) >> shift) % PARTS]++;
	for (size_t part = 1; part < PARTS; part++)
		ends[part] += ends[part - 1];
	for (size_t i = 0; i < count; i++)
		order[ends[((word ? spare[i].more : spare[i].start) >> shift) % PARTS]++] = spare[i];
	for (size_t part = 0, first = 0; part < PARTS; first = ends[part++])
		if (ends[part] - first > 1)
			sort_by_radix(zset, order + first, spare + first, ends[part] - first);
}

const struct entry *sorter_sort(const struct zset *zset, const struct entry *first, size_t count, struct sorted *order)
{
	for (size_t i = 0; i < count; i++, first = hash_table_next(&zset->table, first)) {
		order[i] = sorted_of(zset_key(zset, first), first->key_size);
		order[i].link = zset_link(zset, first);
	}
	if (count)
		sort_by_radix(zset, order, order + count, count);
	return first;
}
