#include "cql/exec/state/sorted_runs.h"

#include <sys/param.h>

#include "cql/types/byte_size.h"

/* Sorting and merging each take at most this share of the memory. */
enum { SHARE = 16, LEAST_BLOCK = 2 << 10, LARGEST_BLOCK = 256 << 10 };

struct run {
	uint64_t offset, size;
};

struct run_reader {
	struct sorted key;
	const struct entry *entry; /* in the block */
	struct run unread;
	struct buffer block;
	size_t heap; /* these, reader by reader, are a heap of the readers' places, with the least key first */
};

static struct budget *budget_of(const struct sorted_runs *runs)
{
	return runs->model.budget;
}

size_t runs_count(const struct sorted_runs *runs)
{
	return runs->runs.size / sizeof(struct run);
}

static size_t block_size(const struct sorted_runs *runs, size_t count)
{
	return MAX(MIN(budget_of(runs)->limit / SHARE / count, (size_t)LARGEST_BLOCK), (size_t)LEAST_BLOCK) &
	       ~(size_t)7;
}

static bool flush(struct sorted_runs *runs, struct error *error)
{
	size_t size = runs->output.size;

	runs->output.size = 0;
	return !size || budget_of(runs)->spill->append(budget_of(runs)->spill, runs->output.bytes, size, error);
}

static bool write_entry(struct sorted_runs *runs, const struct entry *entry, size_t block, struct error *error)
{
	size_t size = hash_table_entry_size(&runs->model, entry->key_size);
	uint8_t *to = buffer_extend(&runs->output, size, budget_of(runs), error);

	if (to)
		memcpy(to, entry, size);
	return to && (runs->output.size < block || flush(runs, error));
}

static bool end_run(struct sorted_runs *runs, uint64_t offset, struct error *error)
{
	struct run *run = flush(runs, error)
				  ? (struct run *)buffer_extend(&runs->runs, sizeof *run, budget_of(runs), error)
				  : NULL;

	if (run)
		*run = (struct run){ .offset = offset, .size = budget_of(runs)->spill->size - offset };
	return run;
}

bool runs_add(struct sorted_runs *runs, struct zset *zset, struct error *error)
{
	enum { AHEAD = 16 };
	struct budget *budget = zset->table.budget;
	struct buffer order = { 0 };
	const struct entry *next = hash_table_at(&zset->table, 0);

	runs->model = (struct hash_table){ .word_count = zset->table.word_count, .budget = budget };
	buffer_free(&zset->table.index, budget);

	size_t room = MAX(size_less(budget->limit, budget->used) / 2, budget->limit / SHARE),
	       block = block_size(runs, 4);
	size_t most = MIN(room / SORTER_ENTRY_COST + 1, zset->table.count);
	bool good = !next || buffer_resize(&order, most * SORTER_ENTRY_COST, budget, error);

	for (size_t left = zset->table.count, count; good && next && left; left -= count) {
		const struct sorted *sorted = (struct sorted *)order.bytes;
		uint64_t offset = budget->spill->size;

		count = MIN(left, most);
		next = sorter_sort(zset, next, count, (struct sorted *)order.bytes);
		for (size_t i = 0; good && i < count; i++) {
			const uint8_t *later = (const uint8_t *)zset_at(zset, sorted[MIN(i + AHEAD, count - 1)].link);

			__builtin_prefetch(later);
			__builtin_prefetch(later + hash_table_entry_size(&runs->model, 0));
			good = write_entry(runs, zset_at(zset, sorted[i].link), block, error);
		}
		good = good && end_run(runs, offset, error);
	}
	buffer_free(&order, budget);
	buffer_free(&runs->output, budget);
	zset_free(zset);
	return good;
}

/* Makes the entry at that offset of the block whole, reading more if need be. After the last it is NULL. */
static bool load_entry(struct sorted_runs *runs, struct run_reader *reader, size_t offset, struct error *error)
{
	struct buffer *block = &reader->block;
	struct spill *spill = budget_of(runs)->spill;

	for (;; offset = 0) {
		size_t held = block->size - offset;

		reader->entry = held ? (const struct entry *)(block->bytes + offset) : NULL;

		size_t needed = hash_table_entry_size(&runs->model, held ? reader->entry->key_size : 0);

		if (held >= needed || !reader->unread.size)
			break;
		memmove(block->bytes, block->bytes + offset, held);
		block->size = held;
		if (needed > block->capacity && !buffer_resize(block, needed, budget_of(runs), error))
			return false;

		size_t size = MIN(block->capacity - held, reader->unread.size);

		if (!spill->read(spill, reader->unread.offset, block->bytes + held, size, error))
			return false;
		block->size += size;
		reader->unread =
			(struct run){ .offset = reader->unread.offset + size, .size = reader->unread.size - size };
	}
	if (reader->entry)
		reader->key = sorted_of(hash_table_key(&runs->model, reader->entry), reader->entry->key_size);
	return true;
}

/* A reader that has ended comes after all others. */
static inline bool comes_before(const struct sorted_runs *runs, const struct run_reader *a, const struct run_reader *b)
{
	if (!a->entry || !b->entry)
		return a->entry;
	if (a->key.start != b->key.start)
		return a->key.start < b->key.start;
	if (a->key.more != b->key.more)
		return a->key.more < b->key.more;
	return tuple_compare(hash_table_key(&runs->model, a->entry), a->entry->key_size,
			     hash_table_key(&runs->model, b->entry), b->entry->key_size) < 0;
}

static void sift_down(struct sorted_runs *runs, size_t place)
{
	struct run_reader *readers = (struct run_reader *)runs->readers.bytes;
	size_t count = runs->readers.size / sizeof *readers;

	for (size_t child; (child = 2 * place + 1) < count; place = child) {
		child += child + 1 < count &&
			 comes_before(runs, &readers[readers[child + 1].heap], &readers[readers[child].heap]);

		size_t moved = readers[place].heap;

		if (!comes_before(runs, &readers[readers[child].heap], &readers[moved]))
			break;
		readers[place].heap = readers[child].heap;
		readers[child].heap = moved;
	}
	runs->entry = readers[readers->heap].entry;
}

static void free_readers(struct sorted_runs *runs)
{
	struct run_reader *readers = (struct run_reader *)runs->readers.bytes;

	for (size_t i = 0; i < runs->readers.size / sizeof *readers; i++)
		buffer_free(&readers[i].block, budget_of(runs));
	buffer_free(&runs->readers, budget_of(runs));
	runs->entry = NULL;
}

bool runs_next(struct sorted_runs *runs, struct error *error)
{
	struct run_reader *readers = (struct run_reader *)runs->readers.bytes, *least = &readers[readers->heap];
	size_t end = (size_t)((const uint8_t *)least->entry - least->block.bytes) +
		     hash_table_entry_size(&runs->model, least->entry->key_size);

	if (!load_entry(runs, least, end, error))
		return false;
	sift_down(runs, 0);
	if (!runs->entry)
		free_readers(runs);
	return true;
}

static bool open_readers(struct sorted_runs *runs, size_t count, struct error *error)
{
	struct run_reader *readers =
		(struct run_reader *)buffer_extend(&runs->readers, count * sizeof *readers, budget_of(runs), error);

	for (size_t i = 0; readers && i < count; i++)
		readers[i] = (struct run_reader){ .unread = ((const struct run *)runs->runs.bytes)[i], .heap = i };
	for (size_t i = 0; readers && i < count; i++)
		if (!buffer_resize(&readers[i].block, block_size(runs, count), budget_of(runs), error) ||
		    !load_entry(runs, &readers[i], 0, error))
			return false;
	for (size_t place = count / 2 + 1; readers && place-- > 0;)
		sift_down(runs, place);
	return readers;
}

void runs_discard_first(struct sorted_runs *runs, size_t count)
{
	const struct run *first = (const struct run *)runs->runs.bytes;

	for (size_t i = 0; i < count; i++)
		budget_of(runs)->spill->discard(budget_of(runs)->spill, first[i].offset, first[i].size);
	runs->runs.size -= count * sizeof *first;
	memmove(runs->runs.bytes, first + count, runs->runs.size);
}

/* While there are too many runs to be read at once, the oldest are merged into one. */
bool runs_begin(struct sorted_runs *runs, struct error *error)
{
	if (!runs_exist(runs))
		return true;

	size_t most = MAX(budget_of(runs)->limit / SHARE / LEAST_BLOCK, 2), block = block_size(runs, 4);

	free_readers(runs);
	while (runs_count(runs) > most) {
		size_t count = MIN(most, runs_count(runs) - most + 1);
		uint64_t offset = budget_of(runs)->spill->size;
		bool good = open_readers(runs, count, error);

		while (good && runs->entry)
			good = write_entry(runs, runs->entry, block, error) && runs_next(runs, error);
		if (!good || !end_run(runs, offset, error))
			return false;
		runs_discard_first(runs, count);
	}
	buffer_free(&runs->output, budget_of(runs));
	return open_readers(runs, runs_count(runs), error);
}

bool runs_join(struct sorted_runs *to, struct sorted_runs *from, struct error *error)
{
	uint64_t offset;
	bool good = runs_begin(from, error);

	to->model = from->model;
	for (offset = budget_of(to)->spill->size; good && from->entry;)
		good = write_entry(to, from->entry, block_size(to, 4), error) && runs_next(from, error);
	runs_free(from);
	return good && end_run(to, offset, error);
}

void runs_free(struct sorted_runs *runs)
{
	if (!budget_of(runs))
		return;
	if (runs_exist(runs))
		runs_discard_first(runs, runs_count(runs));
	free_readers(runs);
	buffer_free(&runs->runs, budget_of(runs));
	buffer_free(&runs->output, budget_of(runs));
}
