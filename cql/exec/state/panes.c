#include "cql/exec/state/panes.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/types/byte_size.h"

static struct pane **open_panes(const struct panes *panes)
{
	return (struct pane **)panes->open.bytes;
}

static size_t open_count(const struct panes *panes)
{
	return panes->open.size / sizeof(struct pane *);
}

/* What so many groups cost in that hash table, with keys of so many bytes in all. */
static size_t holding_cost(const struct hash_table *hash_table, size_t count, size_t key_bytes)
{
	return (count * hash_table_entry_size(hash_table, 0) + key_bytes) * 5 / 4 + count * HASH_TABLE_INDEX_COST;
}

static size_t answer_cost(const struct panes *panes, size_t count, size_t key_bytes)
{
	return count * panes->answer_cost.fixed + key_bytes * panes->answer_cost.per_key_byte;
}

/* A sliding window is answered from its sliding window, which then bears that cost. */
static size_t cost_of(const struct panes *panes, const struct hash_table *groups, size_t count, size_t key_bytes)
{
	return holding_cost(groups, count, key_bytes) +
	       (panes_do_slide(panes) ? 0 : answer_cost(panes, count, key_bytes));
}

static size_t key_bytes_of(const struct hash_table *groups)
{
	return groups->entries.size - groups->count * hash_table_entry_size(groups, 0);
}

/* What these groups cost in the sliding window. */
static size_t sliding_cost(const struct panes *panes, const struct hash_table *groups)
{
	return holding_cost(&panes->sliding_window.groups, groups->count, key_bytes_of(groups)) +
	       answer_cost(panes, groups->count, key_bytes_of(groups));
}

/* Itself, its allocations' headers, and the two entries of `other`. */
static size_t pane_cost(const struct state_layout *layout)
{
	return 2 * sizeof(struct pane) +
	       2 * hash_table_entry_size(&(struct hash_table){ .word_count = layout->word_count + 2 }, 1);
}

static size_t closed_count(struct window window)
{
	return window.range > window.pane ? (size_t)(window.range / window.pane) : 1;
}

/* Three quarters of the memory are for groups. A sliding window gives a third of that to the open panes, a third to the
 * closed ones in equal parts, so that a flood cannot starve later panes, and the rest to the sliding window and to
 * those that need more. */
size_t panes_least_memory(struct window window, const struct state_layout *layout)
{
	return closed_count(window) * pane_cost(layout) * 2 * 4 + 16;
}

static size_t open_allowance(const struct panes *panes)
{
	return panes_do_slide(panes) ? panes->allowance / 3 : panes->allowance;
}

static size_t closed_cost(const struct panes *panes)
{
	return panes->own_allowance * closed_count(panes->window) + panes->pooled +
	       sliding_cost(panes, &panes->sliding_window.groups);
}

static size_t idle_in(const struct pane *pane)
{
	const struct hash_table *groups = &pane->groups;

	return size_less(groups->entries.capacity, groups->entries.size * 5 / 4) +
	       size_less(groups->index.capacity, groups->count * HASH_TABLE_INDEX_COST);
}

/* A pane that is used again keeps the buffers of its last filling. No group's cost covers them, and they may date from
 * a time of more memory. */
static size_t idle_memory(const struct panes *panes)
{
	size_t idle = panes->spare ? idle_in(panes->spare) : 0;

	idle += panes->oldest ? idle_in(panes->newest) : 0;
	for (size_t i = 0; i < open_count(panes); i++)
		idle += idle_in(open_panes(panes)[i]);
	return idle;
}

size_t panes_memory(const struct panes *panes)
{
	size_t cost = panes_do_slide(panes) ? MAX(3 * panes->open_cost, closed_cost(panes) / 2 * 3) : panes->open_cost;

	return cost / 3 * 4 + 64 + idle_memory(panes);
}

void panes_set_memory(struct panes *panes, size_t memory)
{
	panes->allowance = size_less(memory, idle_memory(panes)) / 4 * 3;
}

bool panes_start(struct panes *panes, struct error *error)
{
	size_t memory = panes->budget->limit - panes->budget->used,
	       least = panes_least_memory(panes->window, panes->layout);
	char size[SIZE_TEXT_SIZE];

	panes->sliding_window =
		(struct sliding_window){ panes->layout, .groups = { sliding_window_group_words(panes->layout),
								    panes->seed, .budget = panes->budget } };
	panes_set_memory(panes, memory);
	panes->own_allowance = panes->allowance / 3 / closed_count(panes->window);
	if (panes->evicts && memory < least)
		return error_set(error, ERROR_USAGE,
				 "a window of %zu panes needs a --max-memory of about %s; or use a longer SLIDE",
				 closed_count(panes->window), size_format(2 * least, size));
	panes->merged = calloc(panes->layout->word_count, sizeof *panes->merged);
	return panes->merged || error_no_memory(error);
}

static void free_pane(struct panes *panes, struct pane *pane)
{
	if (!pane)
		return;
	hash_table_free(&pane->groups);
	budget_return(panes->budget, sizeof *pane);
	free(pane);
}

void panes_free(struct panes *panes)
{
	for (size_t i = 0; i < open_count(panes); i++)
		free_pane(panes, open_panes(panes)[i]);
	for (struct pane *pane = panes->oldest, *newer; pane; pane = newer) {
		newer = pane->newer;
		free_pane(panes, pane);
	}
	free_pane(panes, panes->spare);
	buffer_free(&panes->open, panes->budget);
	hash_table_free(&panes->sliding_window.groups);
	free(panes->merged);
}

static struct pane *new_pane(struct panes *panes, struct error *error)
{
	struct pane *pane = panes->spare;

	panes->spare = NULL;
	if (pane)
		return pane;
	if (!budget_take(panes->budget, sizeof *pane, error))
		return NULL;
	pane = calloc(1, sizeof *pane);
	if (!pane) {
		budget_return(panes->budget, sizeof *pane);
		error_no_memory(error);
		return NULL;
	}
	pane->groups = (struct hash_table){ panes->layout->word_count + panes_do_slide(panes), panes->seed,
					    .budget = panes->budget };
	return pane;
}

/* The next pane will be much like this one, and filling memory that is already mapped is faster. */
static void recycle_pane(struct panes *panes, struct pane *pane)
{
	if (panes->spare || pane->groups.entries.capacity + pane->groups.index.capacity > panes->budget->limit / 8) {
		free_pane(panes, pane);
		return;
	}
	hash_table_clear(&pane->groups);
	panes->spare = pane;
}

static struct pane *pane_from(struct panes *panes, int64_t start, struct error *error)
{
	size_t count = open_count(panes), low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (open_panes(panes)[middle]->start < start)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < count && open_panes(panes)[low]->start == start)
		return open_panes(panes)[low];
	if (panes->evicts && start != PIECE_TOTAL && count > 2 &&
	    count * pane_cost(panes->layout) > open_allowance(panes) / 4)
		return open_panes(panes)[MIN(low, count - 1)];

	struct pane *pane = new_pane(panes, error);

	if (!pane || !buffer_extend(&panes->open, sizeof(struct pane *), panes->budget, error)) {
		free_pane(panes, pane);
		return NULL;
	}
	memmove(open_panes(panes) + low + 1, open_panes(panes) + low, (count - low) * sizeof(struct pane *));
	pane->start = start;
	pane->newer = NULL;
	pane->keeping = (struct keeping){ 0 };
	pane->cost = pane_cost(panes->layout);
	panes->open_cost += pane->cost;
	return open_panes(panes)[low] = pane;
}

struct pane *panes_at(struct panes *panes, int64_t time, struct error *error)
{
	if (!panes->recent || !panes_holds(panes, panes->recent, time))
		panes->recent =
			pane_from(panes, panes->window.pane ? time - time % panes->window.pane : PIECE_TOTAL, error);
	return panes->recent;
}

/* After an open pane's groups have changed. */
static void reckon(struct panes *panes, struct pane *pane)
{
	panes->open_cost -= pane->cost;
	pane->cost = pane_cost(panes->layout) +
		     cost_of(panes, &pane->groups, pane->groups.count, key_bytes_of(&pane->groups));
	panes->open_cost += pane->cost;
	pane->keeping.changed = true;
}

/* The one group of a query with no GROUP BY is never evicted either. */
static bool is_evictable(const struct hash_table *groups, const struct entry *entry)
{
	return entry->key_size && !panes_is_other(groups, entry);
}

static bool has_evictable(const struct pane *pane)
{
	hash_table_for_each(&pane->groups, entry) if (is_evictable(&pane->groups, entry)) return true;
	return false;
}

struct eviction {
	struct hash_table_sieve sieve;
	struct panes *panes;
	struct pane *pane;
	struct evict evict;
};

static bool survives(struct hash_table_sieve *sieve, const struct entry *entry)
{
	struct eviction *eviction = (struct eviction *)sieve;
	struct panes *panes = eviction->panes;

	if (!is_evictable(&eviction->pane->groups, entry) || !evict_takes(&eviction->evict, entry->words[0]))
		return true;
	state_merge(panes->layout, panes->merged, entry->words);
	return false;
}

/* Moves the lighter half of an open pane's groups into `other`. */
static bool evict(struct panes *panes, struct pane *pane, struct error *error)
{
	static const uint8_t key[] = { KEY_EVICTED };
	struct eviction eviction = { { survives }, panes, .pane = pane };

	hash_table_for_each(&pane->groups, entry) if (is_evictable(&pane->groups, entry))
		evict_count(&eviction.evict, entry->words[0]);
	if (!evict_decide(&eviction.evict))
		return true;
	memset(panes->merged, 0, 8 * panes->layout->word_count);

	bool sifted = hash_table_sift(&pane->groups, &eviction.sieve, error);
	struct entry *other = sifted ? hash_table_enter(&pane->groups, key, sizeof key, error) : NULL;

	reckon(panes, pane);
	pane->keeping.reshaped = true;
	if (other)
		state_merge(panes->layout, other->words, panes->merged);
	return other;
}

bool panes_thin(struct panes *panes, struct pane *pane, size_t most, struct error *error)
{
	enum { OTHERS = 2 }; /* entries that never leave */

	while (pane->groups.count > most + OTHERS && has_evictable(pane))
		if (!evict(panes, pane, error))
			return false;
	return true;
}

size_t panes_room(const struct panes *panes, const struct pane *pane, size_t key_size)
{
	size_t left = size_less(open_allowance(panes), panes->open_cost);

	return panes->evicts ? MAX(left / cost_of(panes, &pane->groups, 1, roundup(key_size, 8)), 1) : SIZE_MAX;
}

/* Panes far below the average are spared, or a flood would spoil its quiet neighbours. */
static bool evict_from_all(struct panes *panes, struct error *error)
{
	size_t modest = panes->open_cost / open_count(panes) / 2;

	for (size_t i = 0; i < open_count(panes); i++)
		if (open_panes(panes)[i]->cost > modest && !evict(panes, open_panes(panes)[i], error))
			return false;
	return true;
}

bool panes_enter(struct panes *panes, struct pane *pane, struct hash_table_key *keys, size_t count, int64_t **states,
		 struct error *error)
{
	if (panes->evicts && panes->open_cost > open_allowance(panes) && !evict_from_all(panes, error))
		return false;
	hash_table_hash_all(&pane->groups, keys, count);

	bool good = hash_table_enter_all(&pane->groups, keys, count, states, error);

	reckon(panes, pane);
	return good;
}

/* The place of the earliest open pane that is not the total. */
static size_t first_timed(const struct panes *panes)
{
	return open_count(panes) && open_panes(panes)[0]->start == PIECE_TOTAL;
}

int64_t panes_first_open(const struct panes *panes)
{
	return open_count(panes) > first_timed(panes) ? open_panes(panes)[first_timed(panes)]->start : INT64_MAX;
}

int64_t panes_last_open(const struct panes *panes)
{
	return open_count(panes) > first_timed(panes) ? open_panes(panes)[open_count(panes) - 1]->start : INT64_MIN;
}

static bool save_pane(const struct panes *panes, struct pane *pane, struct error *error)
{
	return keeping_save(&pane->keeping, panes->checkpoint, pane->start, &pane->groups, error);
}

bool panes_save(struct panes *panes, struct error *error)
{
	for (size_t i = 0; i < open_count(panes); i++)
		if (!save_pane(panes, open_panes(panes)[i], error))
			return false;
	return true;
}

static bool discard_pane(struct panes *panes, struct pane *pane, struct error *error)
{
	bool dropped = keeping_drop(&pane->keeping, panes->checkpoint, pane->start, error);

	recycle_pane(panes, pane);
	return dropped;
}

static size_t pooled_cost(const struct panes *panes, const struct pane *pane)
{
	return panes->evicts && pane->cost > panes->own_allowance ? pane->cost - panes->own_allowance : 0;
}

/* All its groups may be new to the sliding window. There they can outlast it by a range, which its own allowance must
 * cover. */
static bool may_close(const struct panes *panes, const struct pane *pane)
{
	size_t joining = sliding_cost(panes, &pane->groups);

	return !panes->evicts || !has_evictable(pane) || pane->cost + 2 * joining <= panes->own_allowance ||
	       closed_cost(panes) + pooled_cost(panes, pane) + joining <= panes->allowance / 3 * 2;
}

/* The newest keeps its index for now, to hand it on through the next pane that is recycled. */
static bool push_pane(struct panes *panes, struct pane *pane, struct error *error)
{
	if (pane != panes->oldest)
		hash_table_seal(&pane->older->groups);
	panes->pooled += pooled_cost(panes, pane);
	return sliding_window_push(&panes->sliding_window, &pane->groups, error);
}

static bool pop_oldest(struct panes *panes, struct error *error)
{
	if (!panes->turned) {
		if (!sliding_window_begin_turn(&panes->sliding_window, error))
			return false;
		for (struct pane *pane = panes->newest; pane; pane = pane == panes->oldest ? NULL : pane->older) {
			if (!sliding_window_turn(&panes->sliding_window, &pane->groups, error))
				return false;
			panes->turned++;
		}
	}
	panes->turned--;
	panes->pooled -= pooled_cost(panes, panes->oldest);
	sliding_window_pop(&panes->sliding_window, &panes->oldest->groups);
	return true;
}

bool panes_retire(struct panes *panes, int64_t next_end, struct error *error)
{
	while (panes->oldest && panes->oldest->start < next_end - panes->window.range) {
		struct pane *pane = panes->oldest;

		if (panes_do_slide(panes) && !pop_oldest(panes, error))
			return false;
		panes->oldest = pane->newer;
		if (panes->oldest && panes_do_slide(panes))
			hash_table_pass_index(&panes->newest->groups, &pane->groups);
		if (!discard_pane(panes, pane, error))
			return false;
	}
	if (!panes->oldest)
		hash_table_free(&panes->sliding_window.groups);
	return true;
}

static bool add_to_total(struct panes *panes, const struct pane *pane, struct error *error)
{
	struct pane *total = pane_from(panes, PIECE_TOTAL, error);
	struct hash_table_key keys[HASH_TABLE_BATCH];
	int64_t *into[HASH_TABLE_BATCH], *from[HASH_TABLE_BATCH];

	for (struct entry *entry = hash_table_at(&pane->groups, 0); total && entry;) {
		size_t count = 0, longest = 0;

		for (; entry && count < HASH_TABLE_BATCH; entry = hash_table_next(&pane->groups, entry)) {
			longest = MAX(longest, (size_t)entry->key_size);
			if (count >= panes_room(panes, total, longest))
				break;
			keys[count] = (struct hash_table_key){ hash_table_key(&pane->groups, entry),
							       .size = entry->key_size };
			from[count++] = entry->words;
		}
		if (!panes_enter(panes, total, keys, count, into, error))
			return false;
		state_merge_all(panes->layout, into, from, count);
	}
	return total;
}

/* A pane keeps its memory until all its groups are in the total, which needs the other half for them. */
static bool may_add(const struct panes *panes, const struct pane *pane)
{
	return !panes->evicts || !has_evictable(pane) || pane->cost <= panes->allowance / 2;
}

static bool close_first(struct panes *panes, int64_t start, struct error *error)
{
	size_t place = first_timed(panes);
	struct pane *pane = open_panes(panes)[place];
	bool inside = pane->start >= start; /* a SLIDE above the range leaves panes between windows */

	while (panes->window.range ? inside && panes_do_slide(panes) && !may_close(panes, pane) : !may_add(panes, pane))
		if (!evict(panes, pane, error))
			return false;
	panes->open.size -= sizeof(struct pane *);
	memmove(open_panes(panes) + place, open_panes(panes) + place + 1,
		panes->open.size - place * sizeof(struct pane *));
	panes->recent = NULL;

	bool added = panes->window.range || add_to_total(panes, pane, error);

	panes->open_cost -= pane->cost;
	if (!inside)
		return discard_pane(panes, pane, error) && added;
	*(panes->oldest ? &panes->newest->newer : &panes->oldest) = pane;
	pane->older = panes->newest;
	panes->newest = pane;
	return !panes_do_slide(panes) || (save_pane(panes, pane, error) && push_pane(panes, pane, error));
}

bool panes_restore(struct panes *panes, int64_t start, const uint8_t *bytes, size_t size, int64_t closed,
		   struct error *error)
{
	while (panes_first_open(panes) < MIN(start, closed))
		if (!close_first(panes, closed - panes->window.range, error))
			return false;

	struct pane *pane = pane_from(panes, start, error);
	struct kept kept = { bytes, size, .word_count = panes->layout->word_count + panes_do_slide(panes) };

	if (!pane)
		return false;
	if (pane->start != start)
		return error_set(error, ERROR_RUNTIME, "its windows no longer fit in memory");
	/* Evicting now could count a group twice, as a later string may bring it back. */
	panes->evicts = false;
	while (kept_next(&kept)) {
		int64_t *state;

		if (!panes_enter(panes, pane, &(struct hash_table_key){ kept.key, .size = (uint32_t)kept.key_size }, 1,
				 &state, error))
			return false;
		memcpy(state, kept.words, 8 * panes->layout->word_count);
		((struct entry *)state - 1)->changed = false;
	}
	panes->evicts = true;
	pane->keeping = (struct keeping){ .size = pane->keeping.size + size };
	return true;
}

bool panes_slide(struct panes *panes, int64_t end, struct error *error)
{
	if (!panes_retire(panes, end, error))
		return false;
	while (panes_first_open(panes) < end)
		if (!close_first(panes, end - panes->window.range, error))
			return false;
	return true;
}

const struct hash_table *panes_groups(const struct panes *panes)
{
	if (!panes->window.range)
		return first_timed(panes) ? &open_panes(panes)[0]->groups : NULL;
	return !panes->oldest ? NULL : panes_do_slide(panes) ? &panes->sliding_window.groups : &panes->oldest->groups;
}

const int64_t *panes_state(const struct panes *panes, const struct entry *group)
{
	size_t words = panes->layout->word_count;

	if (!panes_do_slide(panes))
		return group->words;
	memcpy(panes->merged, group->words + words, 8 * words);
	state_merge(panes->layout, panes->merged, group->words);
	return panes->merged;
}
