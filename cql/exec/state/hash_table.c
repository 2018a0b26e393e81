#include "cql/exec/state/hash_table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* The index is open-addressed, and between a quarter and half full. */
struct mark {
	uint32_t hash;
	uint32_t place; /* 1 + the entry's offset in words, or 0 if free */
};

static size_t index_mask(const struct hash_table *table)
{
	return table->index.size / sizeof(struct mark) - 1;
}

static struct entry *entry_of(const struct hash_table *table, const struct mark *mark)
{
	return (struct entry *)(table->entries.bytes + 8 * (size_t)(mark->place - 1));
}

static struct mark mark_of(const struct hash_table *table, const struct entry *entry)
{
	return (struct mark){ entry->hash, (uint32_t)(hash_table_offset(table, entry) / 8 + 1) };
}

static uint32_t hash_key(const struct hash_table *table, const uint8_t *key, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(key, size, table->seed);
}

/* Most keys are two words or so, for which a call costs more than the work. */
static inline bool is_short(size_t size)
{
	return size >= 8 && size <= 24;
}

static inline void copy_key(uint8_t *to, struct hash_table_key key)
{
	if (!is_short(key.size)) {
		memcpy(to, key.bytes, key.size);
		return;
	}
	memcpy(to, key.bytes, 8);
	memcpy(to + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8);
	memcpy(to + key.size - 8, key.bytes + key.size - 8, 8);
}

static inline bool is_key(const uint8_t *bytes, struct hash_table_key key)
{
	if (!is_short(key.size))
		return !memcmp(bytes, key.bytes, key.size);
	return !memcmp(bytes, key.bytes, 8) && !memcmp(bytes + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8) &&
	       !memcmp(bytes + key.size - 8, key.bytes + key.size - 8, 8);
}

/* The key's mark, or the free one where it would go. */
static inline struct mark *probe(const struct hash_table *table, size_t start, struct hash_table_key key)
{
	struct mark *marks = (struct mark *)table->index.bytes;
	size_t mask = index_mask(table);

	for (size_t i = start & mask;; i = (i + 1) & mask) {
		if (!marks[i].place)
			return &marks[i];
		if (marks[i].hash != key.hash)
			continue;

		const struct entry *entry = entry_of(table, &marks[i]);

		if (entry->key_size == key.size && is_key(hash_table_key(table, entry), key))
			return &marks[i];
	}
}

static bool rebuild_index(struct hash_table *table, struct error *error)
{
	size_t count = 8;

	while (count <= 2 * table->count)
		count *= 2;
	if (!buffer_resize(&table->index, count * sizeof(struct mark), table->budget, error))
		return false;
	table->index.size = table->index.capacity;
	if (table->budget->expect_probes)
		table->budget->expect_probes(table->index.bytes, table->index.size);

	struct mark *marks = memset(table->index.bytes, 0, table->index.size);

	for (const struct entry *entry = hash_table_at(table, 0); entry;) {
		struct mark batch[HASH_TABLE_BATCH];
		size_t taken = 0;

		for (; entry && taken < HASH_TABLE_BATCH; entry = hash_table_next(table, entry)) {
			__builtin_prefetch(&marks[entry->hash & (count - 1)]);
			batch[taken++] = mark_of(table, entry);
		}
		for (const struct mark *mark = batch; mark < batch + taken; mark++) {
			size_t i = mark->hash & (count - 1);

			while (marks[i].place)
				i = (i + 1) & (count - 1);
			marks[i] = *mark;
		}
	}
	return true;
}

struct entry *hash_table_find(const struct hash_table *table, const uint8_t *key, size_t size)
{
	if (!table->count)
		return NULL;

	uint32_t hash = hash_key(table, key, size);
	const struct mark *mark = probe(table, hash, (struct hash_table_key){ key, (uint32_t)size, hash });

	return mark->place ? entry_of(table, mark) : NULL;
}

bool hash_table_refuse_size(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the rows of one step of the query take more than the limit of 32 GiB");
}

struct entry *hash_table_append(struct hash_table *table, const uint8_t *key, size_t size, struct error *error)
{
	struct entry *entry = hash_table_begin_entry(table, size, error);

	if (!entry)
		return NULL;
	hash_table_end_entry(table, entry, size);
	memset(entry->words, 0, 8 * table->word_count);
	memcpy(entry->words + table->word_count, key, size);
	return entry;
}

uint32_t hash_table_foresee(const struct hash_table *table, const uint8_t *key, size_t size)
{
	uint32_t hash = hash_key(table, key, size);

	if (table->index.size)
		__builtin_prefetch((const struct mark *)table->index.bytes + (hash & index_mask(table)));
	return hash;
}

/* Near the limit of memory the index fills further, while its owner is asked to make room. */
static bool is_crowded(const struct hash_table *table)
{
	size_t filled = table->count * sizeof(struct mark);

	if (2 * filled < table->index.size)
		return false;
	if (4 * filled >= 3 * table->index.size || !budget_is_tight(table->budget, table->index.size) ||
	    table->index.mapped)
		return true;
	table->budget->wanted = true;
	return false;
}

static bool make_room(struct hash_table *table, struct error *error)
{
	return !is_crowded(table) || rebuild_index(table, error);
}

struct entry *hash_table_enter(struct hash_table *table, const uint8_t *key, size_t size, struct error *error)
{
	if (!make_room(table, error))
		return NULL;

	uint32_t hash = hash_key(table, key, size);
	struct mark *mark = probe(table, hash, (struct hash_table_key){ key, (uint32_t)size, hash });

	if (mark->place)
		return entry_of(table, mark);

	struct entry *entry = hash_table_append(table, key, size, error);

	if (!entry)
		return NULL;
	entry->hash = hash;
	*mark = mark_of(table, entry);
	return entry;
}

__attribute__((flatten)) void hash_table_hash_all(const struct hash_table *table, struct hash_table_key *keys,
						  size_t count)
{
	for (size_t i = 0; i < count; i++)
		keys[i].hash = hash_table_foresee(table, keys[i].bytes, keys[i].size);
}

/* Finds where each key's probe will probably end, and fetches its entry. */
static void look_ahead(const struct hash_table *table, const struct hash_table_key *keys, size_t count,
		       uint32_t *starts)
{
	const struct mark *marks = (const struct mark *)table->index.bytes;
	size_t mask = index_mask(table);

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&marks[keys[i].hash & mask]);
	for (size_t i = 0; i < count; i++) {
		size_t at = keys[i].hash & mask;

		while (marks[at].place && marks[at].hash != keys[i].hash)
			at = (at + 1) & mask;
		starts[i] = (uint32_t)at;
		if (!marks[at].place)
			continue;

		const struct entry *entry = entry_of(table, &marks[at]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry->words + table->word_count / 2);
		__builtin_prefetch(hash_table_key(table, entry));
		__builtin_prefetch(hash_table_key(table, entry) + keys[i].size);
	}
}

bool hash_table_enter_all(struct hash_table *table, const struct hash_table_key *keys, size_t count, int64_t **words,
			  struct error *error)
{
	uint32_t starts[HASH_TABLE_BATCH], places[HASH_TABLE_BATCH];

	if (!make_room(table, error))
		return false;
	look_ahead(table, keys, count, starts);
	for (size_t i = 0; i < count; i++) {
		if (is_crowded(table)) {
			if (!rebuild_index(table, error))
				return false;
			look_ahead(table, keys + i, count - i, starts + i);
		}

		struct hash_table_key key = keys[i];
		struct mark *mark = probe(table, starts[i], key);

		if (!mark->place) {
			struct entry *entry = hash_table_begin_entry(table, key.size, error);

			if (!entry)
				return false;
			hash_table_read_ahead(entry);
			*entry = (struct entry){ .hash = key.hash, .key_size = key.size };
			memset(entry->words, 0, 8 * table->word_count);
			copy_key((uint8_t *)(entry->words + table->word_count), key);
			table->count++;
			*mark = mark_of(table, entry);
		}
		places[i] = mark->place;
	}
	for (size_t i = 0; i < count; i++)
		words[i] = entry_of(table, &(struct mark){ .place = places[i] })->words;
	return true;
}

bool hash_table_sift(struct hash_table *table, struct hash_table_sieve *sieve, struct error *error)
{
	size_t kept = 0, size;

	table->count = 0;
	for (size_t offset = 0; offset < table->entries.size; offset += size) {
		const struct entry *entry = hash_table_at(table, offset);

		size = hash_table_entry_size(table, entry->key_size);
		if (sieve->keeps(sieve, entry)) {
			memmove(table->entries.bytes + kept, entry, size);
			kept += size;
			table->count++;
		}
	}
	table->entries.size = kept;
	if (table->listed) /* it will soon be as long again */
		return true;
	buffer_trim(&table->entries, table->budget);
	return rebuild_index(table, error);
}

void hash_table_seal(struct hash_table *table)
{
	buffer_free(&table->index, table->budget);
	buffer_trim(&table->entries, table->budget);
}

/* An index that is far too large would make clearing cost more than filling. */
void hash_table_clear(struct hash_table *table)
{
	if (table->index.size / 4 > table->count * HASH_TABLE_INDEX_COST)
		buffer_free(&table->index, table->budget);
	else if (table->index.size)
		memset(table->index.bytes, 0, table->index.size);
	table->entries.size = table->count = 0;
}

void hash_table_free(struct hash_table *table)
{
	buffer_free(&table->index, table->budget);
	buffer_free(&table->entries, table->budget);
	table->count = 0;
}
