#include "cql/exec/state/hash_table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* The index is open-addressed, and between a quarter and half full. */
struct mark {
	uint32_t hash;
	uint32_t place; /* 1 + the entry's offset in words, or 0 if free */
};

static size_t index_mask(const struct tally *tally)
{
	return tally->index.size / sizeof(struct mark) - 1;
}

static struct entry *entry_of(const struct tally *tally, const struct mark *mark)
{
	return (struct entry *)(tally->entries.bytes + 8 * (size_t)(mark->place - 1));
}

static struct mark mark_of(const struct tally *tally, const struct entry *entry)
{
	return (struct mark){ entry->hash, (uint32_t)(tally_offset(tally, entry) / 8 + 1) };
}

static uint32_t hash_key(const struct tally *tally, const uint8_t *key, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(key, size, tally->seed);
}

/* Most keys are two words or so, for which a call costs more than the work. */
static inline bool is_short(size_t size)
{
	return size >= 8 && size <= 24;
}

static inline void copy_key(uint8_t *to, struct tally_key key)
{
	if (!is_short(key.size)) {
		memcpy(to, key.bytes, key.size);
		return;
	}
	memcpy(to, key.bytes, 8);
	memcpy(to + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8);
	memcpy(to + key.size - 8, key.bytes + key.size - 8, 8);
}

static inline bool is_key(const uint8_t *bytes, struct tally_key key)
{
	if (!is_short(key.size))
		return !memcmp(bytes, key.bytes, key.size);
	return !memcmp(bytes, key.bytes, 8) && !memcmp(bytes + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8) &&
	       !memcmp(bytes + key.size - 8, key.bytes + key.size - 8, 8);
}

/* The key's mark, or the free one where it would go. */
static inline struct mark *probe(const struct tally *tally, size_t start, struct tally_key key)
{
	struct mark *marks = (struct mark *)tally->index.bytes;
	size_t mask = index_mask(tally);

	for (size_t i = start & mask;; i = (i + 1) & mask) {
		if (!marks[i].place)
			return &marks[i];
		if (marks[i].hash != key.hash)
			continue;

		const struct entry *entry = entry_of(tally, &marks[i]);

		if (entry->key_size == key.size && is_key(tally_key(tally, entry), key))
			return &marks[i];
	}
}

static bool rebuild_index(struct tally *tally, struct error *error)
{
	size_t count = 4;

	while (count <= 2 * tally->count)
		count *= 2;
	if (!buffer_resize(&tally->index, count * sizeof(struct mark), tally->budget, error))
		return false;
	tally->index.size = tally->index.capacity;
	if (tally->budget->expect_probes)
		tally->budget->expect_probes(tally->index.bytes, tally->index.size);

	struct mark *marks = memset(tally->index.bytes, 0, tally->index.size);

	for (const struct entry *entry = tally_at(tally, 0); entry;) {
		struct mark batch[TALLY_BATCH];
		size_t taken = 0;

		for (; entry && taken < TALLY_BATCH; entry = tally_next(tally, entry)) {
			__builtin_prefetch(&marks[entry->hash & (count - 1)]);
			batch[taken++] = mark_of(tally, entry);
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

struct entry *tally_find(const struct tally *tally, const uint8_t *key, size_t size)
{
	if (!tally->count)
		return NULL;

	uint32_t hash = hash_key(tally, key, size);
	const struct mark *mark = probe(tally, hash, (struct tally_key){ key, (uint32_t)size, hash });

	return mark->place ? entry_of(tally, mark) : NULL;
}

bool tally_refuse_size(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the rows of one step of the query take more than the limit of 32 GiB");
}

struct entry *tally_append(struct tally *tally, const uint8_t *key, size_t size, struct error *error)
{
	struct entry *entry = tally_begin_entry(tally, size, error);

	if (!entry)
		return NULL;
	tally_end_entry(tally, entry, size);
	memset(entry->words, 0, 8 * tally->word_count);
	memcpy(entry->words + tally->word_count, key, size);
	return entry;
}

uint32_t tally_foresee(const struct tally *tally, const uint8_t *key, size_t size)
{
	uint32_t hash = hash_key(tally, key, size);

	if (tally->index.size)
		__builtin_prefetch((const struct mark *)tally->index.bytes + (hash & index_mask(tally)));
	return hash;
}

static bool is_crowded(const struct tally *tally)
{
	return 2 * tally->count * sizeof(struct mark) >= tally->index.size;
}

static bool make_room(struct tally *tally, struct error *error)
{
	return !is_crowded(tally) || rebuild_index(tally, error);
}

struct entry *tally_enter(struct tally *tally, const uint8_t *key, size_t size, struct error *error)
{
	if (!make_room(tally, error))
		return NULL;

	uint32_t hash = hash_key(tally, key, size);
	struct mark *mark = probe(tally, hash, (struct tally_key){ key, (uint32_t)size, hash });

	if (mark->place)
		return entry_of(tally, mark);

	struct entry *entry = tally_append(tally, key, size, error);

	if (!entry)
		return NULL;
	entry->hash = hash;
	*mark = mark_of(tally, entry);
	return entry;
}

__attribute__((flatten)) void tally_hash_all(const struct tally *tally, struct tally_key *keys, size_t count)
{
	for (size_t i = 0; i < count; i++)
		keys[i].hash = tally_foresee(tally, keys[i].bytes, keys[i].size);
}

/* Finds where each key's probe will probably end, and fetches its entry. */
static void look_ahead(const struct tally *tally, const struct tally_key *keys, size_t count, uint32_t *starts)
{
	const struct mark *marks = (const struct mark *)tally->index.bytes;
	size_t mask = index_mask(tally);

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&marks[keys[i].hash & mask]);
	for (size_t i = 0; i < count; i++) {
		size_t at = keys[i].hash & mask;

		while (marks[at].place && marks[at].hash != keys[i].hash)
			at = (at + 1) & mask;
		starts[i] = (uint32_t)at;
		if (!marks[at].place)
			continue;

		const struct entry *entry = entry_of(tally, &marks[at]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry->words + tally->word_count / 2);
		__builtin_prefetch(tally_key(tally, entry));
		__builtin_prefetch(tally_key(tally, entry) + keys[i].size);
	}
}

bool tally_enter_all(struct tally *tally, const struct tally_key *keys, size_t count, int64_t **words,
		     struct error *error)
{
	uint32_t starts[TALLY_BATCH], places[TALLY_BATCH];

	if (!make_room(tally, error))
		return false;
	look_ahead(tally, keys, count, starts);
	for (size_t i = 0; i < count; i++) {
		if (is_crowded(tally)) {
			if (!rebuild_index(tally, error))
				return false;
			look_ahead(tally, keys + i, count - i, starts + i);
		}

		struct tally_key key = keys[i];
		struct mark *mark = probe(tally, starts[i], key);

		if (!mark->place) {
			struct entry *entry = tally_begin_entry(tally, key.size, error);

			if (!entry)
				return false;
			tally_read_ahead(entry);
			*entry = (struct entry){ key.hash, key.size, true };
			memset(entry->words, 0, 8 * tally->word_count);
			copy_key((uint8_t *)(entry->words + tally->word_count), key);
			tally->count++;
			*mark = mark_of(tally, entry);
		} else {
			entry_of(tally, mark)->changed = true;
		}
		places[i] = mark->place;
	}
	for (size_t i = 0; i < count; i++)
		words[i] = entry_of(tally, &(struct mark){ .place = places[i] })->words;
	return true;
}

bool tally_sift(struct tally *tally, struct tally_sieve *sieve, struct error *error)
{
	size_t kept = 0, size;

	tally->count = 0;
	for (size_t offset = 0; offset < tally->entries.size; offset += size) {
		const struct entry *entry = tally_at(tally, offset);

		size = tally_entry_size(tally, entry->key_size);
		if (sieve->keeps(sieve, entry)) {
			memmove(tally->entries.bytes + kept, entry, size);
			kept += size;
			tally->count++;
		}
	}
	tally->entries.size = kept;
	if (tally->listed) /* it will soon be as long again */
		return true;
	buffer_trim(&tally->entries, tally->budget);
	return rebuild_index(tally, error);
}

void tally_seal(struct tally *tally)
{
	buffer_free(&tally->index, tally->budget);
	buffer_trim(&tally->entries, tally->budget);
}

void tally_pass_index(struct tally *from, struct tally *to)
{
	buffer_free(&to->index, to->budget);
	to->index = from->index;
	from->index = (struct buffer){ 0 };
}

/* An index that is far too large would make clearing cost more than filling. */
void tally_clear(struct tally *tally)
{
	if (tally->index.size / 4 > tally->count * TALLY_INDEX_COST)
		buffer_free(&tally->index, tally->budget);
	else if (tally->index.size)
		memset(tally->index.bytes, 0, tally->index.size);
	tally->entries.size = tally->count = 0;
}

void tally_free(struct tally *tally)
{
	buffer_free(&tally->index, tally->budget);
	buffer_free(&tally->entries, tally->budget);
	tally->count = 0;
}
