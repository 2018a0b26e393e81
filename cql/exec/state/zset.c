#include "cql/exec/state/zset.h"

bool weight_overflow(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "overflow: a join or subquery has more than 2^63 rows");
}

struct entry *zset_add(struct zset *zset, const uint8_t *key, size_t size, int64_t weight, struct error *error)
{
	size_t count = zset->table.count;
	struct entry *entry = zset->table.listed ? hash_table_append(&zset->table, key, size, error)
						 : hash_table_enter(&zset->table, key, size, error);

	if (!entry)
		return NULL;
	zset->dead += zset->table.count - count;
	if (__builtin_add_overflow(entry->words[0], weight, &weight)) {
		weight_overflow(error);
		return NULL;
	}
	zset_weigh(zset, entry, weight);
	return entry;
}

bool zset_enter_all(struct zset *zset, struct hash_table_key *keys, size_t count, int64_t **words, struct error *error)
{
	size_t before = zset->table.count;

	hash_table_hash_all(&zset->table, keys, count);

	bool good = hash_table_enter_all(&zset->table, keys, count, words, error);

	zset->dead += zset->table.count - before;
	return good;
}

static bool is_alive(struct hash_table_filter *filter, const struct entry *entry)
{
	(void)filter;
	return entry->words[0];
}

bool zset_sweep(struct zset *zset, struct error *error)
{
	zset->dead = 0;
	return hash_table_retain(&zset->table, &(struct hash_table_filter){ .keeps = is_alive }, error);
}

void zset_sweep_before(struct zset *zset, link_t first)
{
	struct buffer *entries = &zset->table.entries;
	const struct entry *entry = zset_at(zset, first);

	entries->size -= hash_table_offset(&zset->table, entry);
	memmove(entries->bytes, entry, entries->size);
	zset->table.count -= zset->dead;
	zset->dead = 0;
}

void zset_clear(struct zset *zset)
{
	struct hash_table *table = &zset->table;

	zset->dead = 0;
	if (table->entries.capacity > 4 * table->entries.size + 4096 ||
	    table->entries.capacity > table->budget->limit / 8)
		hash_table_free(table);
	else if (table->count)
		hash_table_clear(table);
}

void zset_free(struct zset *zset)
{
	zset->dead = 0;
	if (zset->table.budget)
		hash_table_free(&zset->table);
}

size_t pane_place(const struct pane_list *panes, int64_t start)
{
	size_t place = pane_count(panes);

	while (place && pane_at(panes, place - 1)->start >= start)
		place--;
	return place;
}

struct zset *pane_enter(struct pane_list *panes, int64_t start, struct error *error)
{
	size_t count = pane_count(panes), place = pane_place(panes, start);

	if (place < count && pane_at(panes, place)->start == start)
		return &pane_at(panes, place)->rows;
	if (!buffer_extend(&panes->buffer, sizeof(struct pane), panes->model.table.budget, error))
		return NULL;
	memmove(pane_at(panes, place + 1), pane_at(panes, place), (count - place) * sizeof(struct pane));
	*pane_at(panes, place) =
		(struct pane){ .start = start, .rows = panes->spare.table.budget ? panes->spare : panes->model };
	panes->spare = (struct zset){ 0 };
	return &pane_at(panes, place)->rows;
}

void pane_seal(struct pane_list *panes, struct pane *pane)
{
	struct hash_table *table = &pane->rows.table, *spare = &panes->spare.table;

	if (spare->budget && !spare->index.capacity && table->index.capacity < table->budget->limit / 16) {
		spare->index = table->index;
		table->index = (struct buffer){ 0 };
		if (spare->index.size)
			memset(spare->index.bytes, 0, spare->index.size);
	}
	hash_table_seal(table);
}

void pane_drop_first(struct pane_list *panes)
{
	zset_free(&panes->spare);
	panes->spare = pane_at(panes, 0)->rows;
	zset_clear(&panes->spare);
	if (++panes->first > pane_count(panes)) {
		size_t size = pane_count(panes) * sizeof(struct pane);

		memmove(panes->buffer.bytes, pane_at(panes, 0), size);
		panes->buffer.size = size;
		panes->first = 0;
	}
}

size_t pane_list_memory(const struct pane_list *panes)
{
	size_t memory = panes->buffer.capacity + hash_table_memory(&panes->spare.table);

	for (size_t i = 0; i < pane_count(panes); i++)
		memory += hash_table_memory(&pane_at(panes, i)->rows.table);
	return memory;
}

void pane_list_free(struct pane_list *panes)
{
	for (size_t i = 0; i < pane_count(panes); i++)
		zset_free(&pane_at(panes, i)->rows);
	zset_free(&panes->spare);
	if (panes->buffer.bytes)
		buffer_free(&panes->buffer, panes->model.table.budget);
	panes->first = 0;
}
