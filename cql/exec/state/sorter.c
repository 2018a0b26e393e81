#include "cql/exec/state/sorter.h"

#include <sys/param.h>

static inline bool comes_before(const struct zset *zset, const struct sorted *a, const struct sorted *b)
{
	if (a->start[0] != b->start[0])
		return a->start[0] < b->start[0];
	if (a->start[1] != b->start[1])
		return a->start[1] < b->start[1];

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

size_t sorter_sort(const struct zset *zset, struct sorted *order)
{
	size_t count = 0;

	zset_for_each(zset, entry) {
		uint64_t start[2] = { 0 };

		if (!entry->words[0])
			continue;
		memcpy(start, zset_key(zset, entry), MIN(entry->key_size, sizeof start));
		order[count++] = (struct sorted){ .start = { be64toh(start[0]), be64toh(start[1]) },
						  .link = zset_link(zset, entry) };
	}
	if (count)
		sort_into(zset, memcpy(order + count, order, count * sizeof *order), order, count);
	return count;
}
