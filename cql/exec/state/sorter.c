#include "cql/exec/state/sorter.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/tuple.h"

/* Most comparisons are decided by the start of the key, without touching the row. */
struct rank {
	uint64_t start;
	const struct sorted *row;
};

static size_t row_size(size_t key_size, size_t payload_size)
{
	return roundup(sizeof(struct sorted) + key_size + payload_size, alignof(struct sorted));
}

size_t sorter_row_limit(int64_t limit)
{
	return limit < 0 || limit > INT32_MAX ? SIZE_MAX : 2 * (size_t)limit + 64;
}

/* qsort takes a second array of ranks. */
size_t sorter_row_cost(size_t key_size, size_t payload_size)
{
	return row_size(key_size, payload_size) * 5 / 4 + 2 * sizeof(struct rank);
}

const struct sorted *sorter_worst(const struct sorter *sorter)
{
	return sorter->worst ? (const struct sorted *)(sorter->rows.bytes + sorter->worst - 1) : NULL;
}

bool sorter_is_full(const struct sorter *sorter)
{
	return sorter->rows.size / 4 * 5 + sorter->count * 2 * sizeof(struct rank) > sorter->budget->limit / 8 * 7;
}

bool sorter_wants(const struct sorter *sorter, const uint8_t *key, size_t size)
{
	const struct sorted *worst = sorter_worst(sorter);

	return worst ? tuple_compare(key, size, worst->bytes, worst->key_size) < 0 : sorter->limit != 0;
}

static int compare_keys(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return tuple_compare(a->row->bytes, a->row->key_size, b->row->bytes, b->row->key_size);
}

static int compare_places(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	return (a->row > b->row) - (a->row < b->row);
}

bool sorter_sort(struct sorter *sorter, struct error *error)
{
	size_t size = sorter->count * sizeof(struct rank), offset = 0;

	if (!sorter->count)
		return true;
	if (!buffer_resize(&sorter->order, size, sorter->budget, error) || !budget_take(sorter->budget, size, error))
		return false;

	struct rank *ranks = (struct rank *)sorter->order.bytes;

	for (size_t i = 0; i < sorter->count; i++) {
		const struct sorted *row = (const struct sorted *)(sorter->rows.bytes + offset);
		uint64_t start = 0;

		memcpy(&start, row->bytes, MIN(row->key_size, sizeof start));
		ranks[i] = (struct rank){ be64toh(start), row };
		offset += row_size(row->key_size, row->payload_size);
	}
	if (!sorter->careless)
		qsort(ranks, sorter->count, sizeof *ranks, compare_keys);
	budget_return(sorter->budget, size);
	return true;
}

size_t sorter_count(const struct sorter *sorter)
{
	return sorter->limit < 0 ? sorter->count : MIN(sorter->count, (size_t)sorter->limit);
}

const struct sorted *sorter_row(const struct sorter *sorter, size_t place)
{
	return ((const struct rank *)sorter->order.bytes)[place].row;
}

/* Keeps only the first `limit` rows. */
static bool prune(struct sorter *sorter, struct error *error)
{
	if (!sorter_sort(sorter, error))
		return false;

	sorter->count = sorter_count(sorter);
	sorter->prunings++;

	const struct sorted *worst = sorter_row(sorter, sorter->count - 1);

	qsort(sorter->order.bytes, sorter->count, sizeof(struct rank), compare_places);
	sorter->rows.size = 0;
	for (size_t i = 0; i < sorter->count; i++) {
		const struct sorted *row = sorter_row(sorter, i);
		size_t size = row_size(row->key_size, row->payload_size);

		if (row == worst)
			sorter->worst = sorter->rows.size + 1;
		memmove(sorter->rows.bytes + sorter->rows.size, row, size);
		sorter->rows.size += size;
	}
	return true;
}

bool sorter_add(struct sorter *sorter, const uint8_t *bytes, size_t key_size, size_t payload_size, struct error *error)
{
	struct sorted *row =
		(struct sorted *)buffer_extend(&sorter->rows, row_size(key_size, payload_size), sorter->budget, error);

	if (!row)
		return false;
	row->key_size = (uint32_t)key_size;
	row->payload_size = (uint32_t)payload_size;
	memcpy(row->bytes, bytes, key_size + payload_size);
	return ++sorter->count < sorter_row_limit(sorter->limit) || prune(sorter, error);
}

void sorter_free(struct sorter *sorter)
{
	buffer_free(&sorter->rows, sorter->budget);
	buffer_free(&sorter->order, sorter->budget);
	sorter->count = sorter->worst = 0;
}
