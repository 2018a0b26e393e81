#include "cql/exec/state/hash_table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* The index is open-addressed, and between a quarter and half full. */
struct mark {
	uint32_t hash;
	uint32_t place; /* 1 + the entry's offset in words, or 0 if free */
};

static size_t index_mask(const struct hash_table *hash_table)
{
	return hash_table->index.size / sizeof(struct mark) - 1;
}

static struct entry *entry_of(const struct hash_table *hash_table, const struct mark *mark)
{
	return (struct entry *)(hash_table->entries.bytes + 8 * (size_t)(mark->place - 1));
}

static struct mark mark_of(const struct hash_table *hash_table, const struct entry *entry)
{
	return (struct mark){ entry->hash, (uint32_t)(hash_table_offset(hash_table, entry) / 8 + 1) };
}

static uint32_t hash_key(const struct hash_table *hash_table, const uint8_t *key, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(key, size, hash_table->seed);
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
static inline struct mark *probe(const struct hash_table *hash_table, size_t start, struct hash_table_key key)
{
	struct mark *marks = (struct mark *)hash_table->index.bytes;
	size_t mask = index_mask(hash_table);

	for (size_t i = start & mask;; i = (i + 1) & mask) {
		if (!marks[i].place)
			return &marks[i];
		if (marks[i].hash != key.hash)
			continue;

		const struct entry *entry = entry_of(hash_table, &marks[i]);

		if (entry->key_size == key.size && is_key(hash_table_key(hash_table, entry), key))
			return &marks[i];
	}
}

static bool rebuild_index(struct hash_table *hash_table, struct error *error)
{
	size_t count = 4;

	while (count <= 2 * hash_table->count)
		count *= 2;
	if (!buffer_resize(&hash_table->index, count * sizeof(struct mark), hash_table->budget, error))
		return false;
	hash_table->index.size = hash_table->index.capacity;
	if (hash_table->budget->expect_probes)
		hash_table->budget->expect_probes(hash_table->index.bytes, hash_table->index.size);

	struct mark *marks = memset(hash_table->index.bytes, 0, hash_table->index.size);

	for (const struct entry *entry = hash_table_at(hash_table, 0); entry;) {
		struct mark batch[HASH_TABLE_BATCH];
		size_t taken = 0;

		for (; entry && taken < HASH_TABLE_BATCH; entry = hash_table_next(hash_table, entry)) {
			__builtin_prefetch(&marks[entry->hash & (count - 1)]);
			batch[taken++] = mark_of(hash_table, entry);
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

struct entry *hash_table_find(const struct hash_table *hash_table, const uint8_t *key, size_t size)
{
	if (!hash_table->count)
		return NULL;

	uint32_t hash = hash_key(hash_table, key, size);
	const struct mark *mark = probe(hash_table, hash, (struct hash_table_key){ key, (uint32_t)size, hash });

	return mark->place ? entry_of(hash_table, mark) : NULL;
}

bool hash_table_refuse_size(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the rows of one step of the query take more than the limit of 32 GiB");
}

struct entry *hash_table_append(struct hash_table *hash_table, const uint8_t *key, size_t size, struct error *error)
{
	struct entry *entry = hash_table_begin_entry(hash_table, size, error);

	if (!entry)
		return NULL;
	hash_table_end_entry(hash_table, entry, size);
	memset(entry->words, 0, 8 * hash_table->word_count);
	memcpy(entry->words + hash_table->word_count, key, size);
	return entry;
}

uint32_t hash_table_foresee(const struct hash_table *hash_table, const uint8_t *key, size_t size)
{
	uint32_t hash = hash_key(hash_table, key, size);

	if (hash_table->index.size)
		__builtin_prefetch((const struct mark *)hash_table->index.bytes + (hash & index_mask(hash_table)));
	return hash;
}

static bool is_crowded(const struct hash_table *hash_table)
{
	return 2 * hash_table->count * sizeof(struct mark) >= hash_table->index.size;
}

static bool make_room(struct hash_table *hash_table, struct error *error)
{
	return !is_crowded(hash_table) || rebuild_index(hash_table, error);
}

struct entry *hash_table_enter(struct hash_table *hash_table, const uint8_t *key, size_t size, struct error *error)
{
	if (!make_room(hash_table, error))
		return NULL;

	uint32_t hash = hash_key(hash_table, key, size);
	struct mark *mark = probe(hash_table, hash, (struct hash_table_key){ key, (uint32_t)size, hash });

	if (mark->place)
		return entry_of(hash_table, mark);

	struct entry *entry = hash_table_append(hash_table, key, size, error);

	if (!entry)
		return NULL;
	entry->hash = hash;
	*mark = mark_of(hash_table, entry);
	return entry;
}

__attribute__((flatten)) void hash_table_hash_all(const struct hash_table *hash_table, struct hash_table_key *keys,
						  size_t count)
{
	for (size_t i = 0; i < count; i++)
		keys[i].hash = hash_table_foresee(hash_table, keys[i].bytes, keys[i].size);
}

/* Finds where each key's probe will probably end, and fetches its entry. */
static void look_ahead(const struct hash_table *hash_table, const struct hash_table_key *keys, size_t count,
		       uint32_t *starts)
{
	const struct mark *marks = (const struct mark *)hash_table->index.bytes;
	size_t mask = index_mask(hash_table);

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&marks[keys[i].hash & mask]);
	for (size_t i = 0; i < count; i++) {
		size_t at = keys[i].hash & mask;

		while (marks[at].place && marks[at].hash != keys[i].hash)
			at = (at + 1) & mask;
		starts[i] = (uint32_t)at;
		if (!marks[at].place)
			continue;

		const struct entry *entry = entry_of(hash_table, &marks[at]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry->words + hash_table->word_count / 2);
		__builtin_prefetch(hash_table_key(hash_table, entry));
		__builtin_prefetch(hash_table_key(hash_table, entry) + keys[i].size);
	}
}

bool hash_table_enter_all(struct hash_table *hash_table, const struct hash_table_key *keys, size_t count,
			  int64_t **words, struct error *error)
{
	uint32_t starts[HASH_TABLE_BATCH], places[HASH_TABLE_BATCH];

	if (!make_room(hash_table, error))
		return false;
	look_ahead(hash_table, keys, count, starts);
	for (size_t i = 0; i < count; i++) {
		if (is_crowded(hash_table)) {
			if (!rebuild_index(hash_table, error))
				return false;
			look_ahead(hash_table, keys + i, count - i, starts + i);
		}

		struct hash_table_key key = keys[i];
		struct mark *mark = probe(hash_table, starts[i], key);

		if (!mark->place) {
			struct entry *entry = hash_table_begin_entry(hash_table, key.size, error);

			if (!entry)
				return false;
			hash_table_read_ahead(entry);
			*entry = (struct entry){ key.hash, key.size, true };
			memset(entry->words, 0, 8 * hash_table->word_count);
			copy_key((uint8_t *)(entry->words + hash_table->word_count), key);
			hash_table->count++;
			*mark = mark_of(hash_table, entry);
		} else {
			entry_of(hash_table, mark)->changed = true;
		}
		places[i] = mark->place;
	}
	for (size_t i = 0; i < count; i++)
		words[i] = entry_of(hash_table, &(struct mark){ .place = places[i] })->words;
	return true;
}

bool hash_table_sift(struct hash_table *hash_table, struct hash_table_sieve *sieve, struct error *error)
{
	size_t kept = 0, size;

	hash_table->count = 0;
	for (size_t offset = 0; offset < hash_table->entries.size; offset += size) {
		const struct entry *entry = hash_table_at(hash_table, offset);

		size = hash_table_entry_size(hash_table, entry->key_size);
		if (sieve->keeps(sieve, entry)) {
			memmove(hash_table->entries.bytes + kept, entry, size);
			kept += size;
			hash_table->count++;
		}
	}
	hash_table->entries.size = kept;
	if (hash_table->listed) /* it will soon be as long again */
		return true;
	buffer_trim(&hash_table->entries, hash_table->budget);
	return rebuild_index(hash_table, error);
}

void hash_table_seal(struct hash_table *hash_table)
{
	buffer_free(&hash_table->index, hash_table->budget);
	buffer_trim(&hash_table->entries, hash_table->budget);
}

void hash_table_pass_index(struct hash_table *from, struct hash_table *to)
{
	buffer_free(&to->index, to->budget);
	to->index = from->index;
	from->index = (struct buffer){ 0 };
}

/* An index that is far too large would make clearing cost more than filling. */
void hash_table_clear(struct hash_table *hash_table)
{
	if (hash_table->index.size / 4 > hash_table->count * HASH_TABLE_INDEX_COST)
		buffer_free(&hash_table->index, hash_table->budget);
	else if (hash_table->index.size)
		memset(hash_table->index.bytes, 0, hash_table->index.size);
	hash_table->entries.size = hash_table->count = 0;
}

void hash_table_free(struct hash_table *hash_table)
{
	buffer_free(&hash_table->index, hash_table->budget);
	buffer_free(&hash_table->entries, hash_table->budget);
	hash_table->count = 0;
}
