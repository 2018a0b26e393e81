#include "cql/exec/state/zset.h"

struct entry *bag_add(struct bag *bag, const uint8_t *key, size_t size, int64_t weight, struct error *error)
{
	size_t count = bag->tally.count;
	struct entry *entry = bag->tally.listed ? tally_append(&bag->tally, key, size, error)
						: tally_enter(&bag->tally, key, size, error);

	if (!entry)
		return NULL;
	bag->dead += bag->tally.count - count;
	bag_weigh(bag, entry, entry->words[0] + weight);
	return entry;
}

static bool is_alive(struct tally_sieve *sieve, const struct entry *entry)
{
	(void)sieve;
	return entry->words[0];
}

bool bag_sweep(struct bag *bag, struct error *error)
{
	bag->dead = 0;
	bag->keeping.changed = bag->keeping.reshaped = true;
	return tally_sift(&bag->tally, &(struct tally_sieve){ is_alive }, error);
}

void bag_sweep_before(struct bag *bag, link_t first)
{
	struct buffer *entries = &bag->tally.entries;
	const struct entry *entry = bag_at(bag, first);

	entries->size -= tally_offset(&bag->tally, entry);
	memmove(entries->bytes, entry, entries->size);
	bag->tally.count -= bag->dead;
	bag->dead = 0;
	bag->keeping.changed = bag->keeping.reshaped = true;
}

/* Memory that the last filling did not need is given back. */
void bag_clear(struct bag *bag)
{
	if (!bag->tally.count)
		return;
	bag->keeping.changed = bag->keeping.reshaped = true;
	bag->dead = 0;
	if (bag->tally.entries.capacity > 4 * bag->tally.entries.size + 4096 ||
	    bag->tally.entries.capacity > bag->tally.budget->limit / 16)
		tally_free(&bag->tally);
	else
		tally_clear(&bag->tally);
}

bool bag_restore(struct bag *bag, const uint8_t *bytes, size_t size, struct error *error)
{
	for (struct kept kept = { bytes, size, .word_count = bag->tally.word_count }; kept_next(&kept);) {
		struct entry *entry = tally_enter(&bag->tally, kept.key, kept.key_size, error);

		if (!entry)
			return false;
		memcpy(entry->words, kept.words, 8 * kept.word_count);
	}
	bag->keeping.size += size;
	return true;
}

void bag_restored(struct bag *bag)
{
	if (bag->tally.listed)
		buffer_free(&bag->tally.index, bag->tally.budget);
	tally_for_each(&bag->tally, entry)
		bag->dead += !entry->words[0];
}

struct bag *shelf_enter(struct shelf *shelf, int64_t start, const struct bag *model, struct error *error)
{
	size_t count = shelf_count(shelf), place = count;

	while (place && shelf_at(shelf, place - 1)->start > start)
		place--;
	if (place && shelf_at(shelf, place - 1)->start == start)
		return &shelf_at(shelf, place - 1)->bag;
	if (!buffer_extend(&shelf->buffer, sizeof(struct shelved), model->tally.budget, error))
		return NULL;
	memmove(shelf_at(shelf, place + 1), shelf_at(shelf, place), (count - place) * sizeof(struct shelved));
	*shelf_at(shelf, place) = (struct shelved){ start, *model };
	return &shelf_at(shelf, place)->bag;
}

bool shelf_drop(struct shelf *shelf, struct keeper *keeper, struct error *error)
{
	struct shelved *first = shelf_at(shelf, 0);
	bool dropped = keeping_drop(&first->bag.keeping, keeper, first->start, error);

	tally_free(&first->bag.tally);
	if (++shelf->first > shelf_count(shelf)) {
		size_t size = shelf_count(shelf) * sizeof(struct shelved);

		memmove(shelf->buffer.bytes, shelf_at(shelf, 0), size);
		shelf->buffer.size = size;
		shelf->first = 0;
	}
	return dropped;
}

void shelf_free(struct shelf *shelf, struct budget *budget)
{
	for (size_t i = 0; i < shelf_count(shelf); i++)
		tally_free(&shelf_at(shelf, i)->bag.tally);
	buffer_free(&shelf->buffer, budget);
}
