/* GROUP BY over a sliding window, sending every group at each tick. A tick costs the same whatever the range.
 *
 * Each pane has its own groups. They are added to the window's groups when the pane enters, and subtracted when it
 * leaves. Extremes cannot be subtracted, so for them the panes are a queue made of two stacks. A group has the extremes
 * of the newer stack in its state, and those of the older one after that. When the older stack is empty the newer is
 * turned over onto it: each pane's extremes are replaced by what its group's older ones will be once it has left.
 *
 * While most of the window's groups have rows in every pane, the next pane starts as a *mirror*: it has an empty state
 * for each group, in the groups' order and already linked. Entering and leaving then need no look-up, and go through
 * the groups in order rather than at random. */
#include <assert.h>
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/operators/group_eviction.h"
#include "cql/exec/operators/spill.h"
#include "cql/types/byte_size.h"

/* Marks: the panes that start before this have entered; so many of them are on the older stack; and up to that tick the
 * extremes of `other` are not known. */
enum { ENTERED = WATCHED + 1, TURNED, EXTREMES_LOST };

/* Once it has spilled, each pane but the last is one run of the groups, and the last may have runs of its own. Every
 * tick then reads every pane, so a window of more panes than this stays as it is, and is mapped from files. */
enum { LAST_PANE = GROUPS + 1, MOST_SPILLED_PANES = 8 };

/* Some of a pane's states beside their groups'. A pane's entry has the link to its group after its state. */
struct pairs {
	const struct zset *pane;
	struct entry *next;
	int64_t *rows[HASH_TABLE_BATCH], *groups[HASH_TABLE_BATCH];
	size_t count;
};

static void start(struct op *op, struct arena *arena)
{
	struct group_table *table = group_table_of(op);

	group_table_start(table, arena, 2, false);
	table->older = table->layout.word_count - table->layout.first_extreme;
	op->zsets[GROUPS].table.word_count += table->older;
	op->panes.model.table.word_count = table->layout.word_count + 1;
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	int64_t clock = MAX(op->scheduler->clock, op->marks[ENTERED]);
	struct zset *pane = pane_enter(&op->panes, clock - clock % op->node->window.pane, op_error(op));

	return pane && group_table_add(group_table_of(op), pane, side, rows);
}

static struct pairs pairs_of(const struct op *op, size_t place)
{
	const struct zset *pane = &pane_at(&op->panes, place)->rows;

	op->scheduler->work += pane->table.count;
	return (struct pairs){ .pane = pane, .next = hash_table_at(&pane->table, 0) };
}

/* Finds or makes, in another Z-set, the entries with the keys of the next rows. */
static bool look_up_in(struct op *op, struct zset *other, struct pairs *pairs)
{
	struct hash_table_key keys[HASH_TABLE_BATCH];

	for (pairs->count = 0; pairs->count < HASH_TABLE_BATCH && pairs->next;
	     pairs->next = hash_table_next(&pairs->pane->table, pairs->next)) {
		keys[pairs->count] = (struct hash_table_key){ .bytes = zset_key(pairs->pane, pairs->next),
							      .size = pairs->next->key_size,
							      .hash = pairs->next->hash };
		pairs->rows[pairs->count++] = pairs->next->words;
	}
	return hash_table_enter_all(&other->table, keys, pairs->count, pairs->groups, op_error(op));
}

/* Finds the next groups by their keys, and notes the links. */
static bool look_up(struct op *op, struct pairs *pairs)
{
	size_t link = group_table_of(op)->layout.word_count;

	if (!look_up_in(op, &op->zsets[GROUPS], pairs))
		return false;
	for (size_t i = 0; i < pairs->count; i++)
		pairs->rows[i][link] = zset_link(&op->zsets[GROUPS], entry_of_words(pairs->groups[i]));
	return true;
}

/* Finds them by the links. False after the last row that has one. */
static bool follow(const struct op *op, struct pairs *pairs)
{
	size_t link = group_table_of(op)->layout.word_count;

	for (pairs->count = 0; pairs->count < HASH_TABLE_BATCH && pairs->next && pairs->next->words[link];
	     pairs->next = hash_table_next(&pairs->pane->table, pairs->next)) {
		int64_t *group = zset_at(&op->zsets[GROUPS], (link_t)pairs->next->words[link])->words;

		__builtin_prefetch(group);
		__builtin_prefetch(group + op->zsets[GROUPS].table.word_count - 1);
		pairs->groups[pairs->count] = group;
		pairs->rows[pairs->count++] = pairs->next->words;
	}
	return pairs->count;
}

static size_t entered_count(const struct op *op)
{
	return pane_place(&op->panes, op->marks[ENTERED]);
}

/* For when the groups move or go. */
static void unlink_mirror(struct op *op)
{
	size_t link = group_table_of(op)->layout.word_count;

	if (op->panes.spare.table.count)
		zset_clear(&op->panes.spare);
	for (size_t place = entered_count(op); place < pane_count(&op->panes); place++)
		zset_for_each(&pane_at(&op->panes, place)->rows, entry) {
			if (!entry->words[link])
				break;
			entry->words[link] = 0;
		}
}

/* Drops the groups of no rows. That moves the others, which each pane must then find again. */
static bool sweep(struct op *op)
{
	unlink_mirror(op);
	if (!zset_sweep(&op->zsets[GROUPS], op_error(op)))
		return false;
	for (size_t place = 0; place < entered_count(op); place++)
		for (struct pairs pairs = pairs_of(op, place); pairs.next;)
			if (!look_up(op, &pairs))
				return false;
	return true;
}

/* Swaps the extremes of the rows with their groups' older ones, at which it leaves `groups`. */
static void swap_older(const struct group_table *table, struct pairs *pairs)
{
	for (size_t i = 0; i < pairs->count; i++) {
		int64_t *older = pairs->groups[i] += table->older;

		for (size_t word = table->layout.first_extreme; word < table->layout.word_count; word++) {
			int64_t later = older[word];

			older[word] = pairs->rows[i][word];
			pairs->rows[i][word] = later;
		}
	}
}

static void turn_pane(struct op *op, size_t place)
{
	const struct group_table *table = group_table_of(op);

	for (struct pairs pairs = pairs_of(op, place); follow(op, &pairs);) {
		swap_older(table, &pairs);
		states_merge_extremes(&table->layout, pairs.groups, pairs.rows, pairs.count);
	}
}

static bool turn(struct op *op)
{
	const struct group_table *table = group_table_of(op);
	size_t idle = 0;

	zset_for_each(&op->zsets[GROUPS], group) {
		idle += !group->words[0];
		memset(group->words + table->layout.first_extreme, 0, 2 * table->older * sizeof *group->words);
	}
	if (8 * idle > op->zsets[GROUPS].table.count && !sweep(op))
		return false;
	op->marks[TURNED] = (int64_t)entered_count(op);
	for (size_t place = (size_t)op->marks[TURNED]; table->older && place-- > 0;)
		turn_pane(op, place);
	return true;
}

static bool retire_oldest(struct op *op)
{
	const struct group_table *table = group_table_of(op);
	size_t first = table->layout.first_extreme;

	if (!op->marks[TURNED] && !turn(op))
		return false;
	op->marks[TURNED]--;
	for (struct pairs pairs = pairs_of(op, 0); follow(op, &pairs);) {
		states_subtract(&table->layout, pairs.groups, pairs.rows, pairs.count);
		for (size_t i = 0; table->older && i < pairs.count; i++)
			memcpy(pairs.groups[i] + first + table->older, pairs.rows[i] + first,
			       table->older * sizeof **pairs.rows);
	}
	return true;
}

/* Gives each turned pane extremes that cover its own rows again: those of it and of the turned panes after it. */
static void unturn(struct op *op)
{
	for (size_t place = 0; place < (size_t)op->marks[TURNED]; place++)
		for (struct pairs pairs = pairs_of(op, place); follow(op, &pairs);)
			swap_older(group_table_of(op), &pairs);
	op->marks[TURNED] = 0;
}

static bool spill_panes(struct op *op, bool all_ended)
{
	unturn(op);
	unlink_mirror(op);
	zset_free(&op->zsets[GROUPS]);
	for (size_t place = runs_count(&op->runs[GROUPS]); place < pane_count(&op->panes); place++)
		if (!runs_add(&op->runs[LAST_PANE], &pane_at(&op->panes, place)->rows, op_error(op)) ||
		    ((all_ended || place + 1 < pane_count(&op->panes) || place < entered_count(op)) &&
		     !runs_join(&op->runs[GROUPS], &op->runs[LAST_PANE], op_error(op))))
			return false;
	return true;
}

static bool spill(struct op *op)
{
	return spill_panes(op, false);
}

static bool tick_spilled(struct op *op)
{
	size_t expired = pane_place(&op->panes, op->scheduler->now - op->node->window.range);

	if (!spill_panes(op, true))
		return false;
	runs_discard_first(&op->runs[GROUPS], expired);
	while (expired--)
		pane_drop_first(&op->panes);
	op->marks[ENTERED] = op->scheduler->now;
	return runs_begin(&op->runs[GROUPS], op_error(op)) && spill_send_groups(op, NULL);
}

static bool make_mirror(struct op *op)
{
	const struct zset *groups = &op->zsets[GROUPS];
	size_t link = group_table_of(op)->layout.word_count;

	for (struct pairs pairs = { .pane = groups, .next = hash_table_at(&groups->table, 0) }; pairs.next;) {
		if (!look_up_in(op, &op->panes.spare, &pairs))
			return false;
		for (size_t i = 0; i < pairs.count; i++)
			pairs.groups[i][link] = zset_link(groups, entry_of_words(pairs.rows[i]));
	}
	return true;
}

/* A state may have no weight and yet hold something, as only one of a query's passes weighs. */
static bool is_empty(const struct op *op, const int64_t *state)
{
	const struct group_table *table = group_table_of(op);

	return !state[0] && !memcmp(state, table->nothing, table->layout.word_count * sizeof *state);
}

struct row_filter {
	struct hash_table_filter filter;
	const struct op *op;
};

static bool holds_something(struct hash_table_filter *filter, const struct entry *entry)
{
	return !is_empty(CONTAINER_OF(filter, struct row_filter, filter)->op, entry->words);
}

/* Appends the rows that are not empty to `copy`, which has room for them, and empties them. */
static void move_rows(const struct op *op, const struct pairs *pairs, struct hash_table *copy)
{
	size_t state_size = group_table_of(op)->layout.word_count * sizeof **pairs->rows;

	for (size_t first = 0, end; first < pairs->count; first = end + 1) {
		for (end = first; end < pairs->count && !is_empty(op, pairs->rows[end]);)
			end++;
		if (end == first)
			continue;

		const struct entry *from = entry_of_words(pairs->rows[first]),
				   *last = entry_of_words(pairs->rows[end - 1]);
		size_t size = (size_t)((const uint8_t *)last - (const uint8_t *)from) +
			      hash_table_entry_size(copy, last->key_size);

		memcpy(copy->entries.bytes + copy->entries.size, from, size);
		copy->entries.size += size;
		copy->count += end - first;
	}
	for (size_t i = 0; i < pairs->count; i++)
		memset(pairs->rows[i], 0, state_size);
}

/* Adds a pane's rows to the groups, and moves them to `copy` unless that is NULL. Counts those that are not empty. */
static bool merge_pane(struct op *op, size_t place, struct hash_table *copy, size_t *filled)
{
	for (struct pairs pairs = pairs_of(op, place); pairs.next;) {
		if (!follow(op, &pairs) && !look_up(op, &pairs))
			return false;
		states_merge(&group_table_of(op)->layout, pairs.groups, pairs.rows, pairs.count);
		for (size_t i = 0; i < pairs.count; i++)
			*filled += !is_empty(op, pairs.rows[i]);
		if (copy)
			move_rows(op, &pairs, copy);
	}
	return true;
}

static bool deserves_mirror(const struct op *op, size_t filled)
{
	return 4 * filled >= 3 * op->zsets[GROUPS].table.count;
}

/* A copy of the mirror enters, and it stays for the next pane. */
static bool enter_mirror(struct op *op, size_t place)
{
	struct zset *rows = &pane_at(&op->panes, place)->rows, *spare = &op->panes.spare, mirror = *rows;
	size_t filled = 0, size = rows->table.entries.size;

	if ((spare->table.entries.capacity < size &&
	     !buffer_resize(&spare->table.entries, size, spare->table.budget, op_error(op))) ||
	    !merge_pane(op, place, &spare->table, &filled))
		return false;
	*rows = *spare;
	*spare = mirror;
	hash_table_seal(&rows->table);
	if (!deserves_mirror(op, filled))
		zset_clear(spare);
	return true;
}

/* The next mirror waits as the panes' spare memory. None is made unless memory is plentiful. */
static bool enter(struct op *op, size_t place)
{
	const struct budget *budget = op->scheduler->budget;
	struct pane *pane = pane_at(&op->panes, place);
	const struct entry *first = hash_table_at(&pane->rows.table, 0);
	bool may_mirror = first && place && place + 1 == pane_count(&op->panes) && budget->used < budget->limit / 2 &&
			  hash_table_memory(&pane->rows.table) < budget->limit / 16;
	struct row_filter filter = { .filter.keeps = holds_something, .op = op };
	size_t filled = 0;

	op->marks[ENTERED] = pane->start + 1;
	if (may_mirror && !op->panes.spare.table.budget)
		op->panes.spare = op->panes.model;
	if (may_mirror && first->words[group_table_of(op)->layout.word_count])
		return enter_mirror(op, place);
	if (!merge_pane(op, place, NULL, &filled) ||
	    (filled < pane->rows.table.count && !hash_table_retain(&pane->rows.table, &filter.filter, op_error(op))))
		return false;
	pane_seal(&op->panes, pane);
	return !may_mirror || !deserves_mirror(op, filled) || make_mirror(op);
}

/* A SLIDE above the range leaves panes between windows, which never enter. */
static bool tick(struct op *op)
{
	size_t place = entered_count(op);

	if (spill_exists(op))
		return tick_spilled(op);
	if (pane_count(&op->panes) && pane_at(&op->panes, 0)->start < op->scheduler->now - op->node->window.range) {
		if (place && !retire_oldest(op))
			return false;
		pane_drop_first(&op->panes);
		if (place == 1) {
			zset_clear(&op->zsets[GROUPS]);
			unlink_mirror(op);
		}
		return op_then(op, tick);
	}
	if (place == pane_count(&op->panes)) {
		op->marks[ENTERED] = op->scheduler->now;
		return group_table_send(group_table_of(op), NULL);
	}
	return enter(op, place) && op_then(op, tick);
}

/* An empty answer stays empty until a pane comes or goes, unless it has rates. */
static int64_t next_tick(const struct op *op)
{
	size_t count = pane_count(&op->panes);

	if (count && count == entered_count(op) && op->scheduler->answered_empty && !group_table_of(op)->has_rates &&
	    !op->scheduler->live)
		return schedule_next(&op->node->schedule, pane_at(&op->panes, 0)->start + op->node->window.range);
	return op_tick_if(op, count || group_table_of(op)->always);
}

/* The groups that were evicted have no weight. Their rows in the pane go to its own `other`. */
static bool follow_eviction(struct op *op, size_t place)
{
	static const uint8_t key[] = { KEY_EVICTED };
	struct group_table *table = group_table_of(op);
	struct zset *pane = &pane_at(&op->panes, place)->rows;

	memset(table->other, 0, table->layout.word_count * sizeof *table->other);
	for (struct pairs pairs = pairs_of(op, place); follow(op, &pairs);) {
		for (size_t i = 0; i < pairs.count; i++) {
			assert(pairs.groups[i]); /* a pane that has entered is linked */
			if (pairs.groups[i][0])
				continue;
			states_merge(&table->layout, &table->other, &pairs.rows[i], 1);
			pairs.rows[i][0] = 0;
		}
	}
	if (!table->other[0])
		return true;

	struct entry *other =
		zset_sweep(pane, op_error(op)) ? hash_table_enter(&pane->table, key, sizeof key, op_error(op)) : NULL;

	if (other)
		states_merge(&table->layout, &(int64_t *){ other->words }, &table->other, 1);
	hash_table_seal(&pane->table);
	return other;
}

static bool evict_from_window(struct op *op)
{
	op->marks[EXTREMES_LOST] = op->scheduler->now + op->node->window.range;
	if (!group_table_evict(group_table_of(op), &op->zsets[GROUPS]))
		return false;
	for (size_t place = 0; place < entered_count(op); place++)
		if (!follow_eviction(op, place))
			return false;
	return sweep(op);
}

/* The fullest pane that has yet to enter, if it is a large part of all; else NULL. */
static struct zset *crowded_pane(const struct op *op)
{
	struct zset *fullest = NULL;

	for (size_t place = entered_count(op); place < pane_count(&op->panes); place++)
		if (!fullest || pane_at(&op->panes, place)->rows.table.count > fullest->table.count)
			fullest = &pane_at(&op->panes, place)->rows;
	return fullest && fullest->table.count > op->zsets[GROUPS].table.count &&
			       group_table_can_evict(group_table_of(op), fullest)
		       ? fullest
		       : NULL;
}

static bool evict_from_pane(struct op *op)
{
	struct zset *pane = crowded_pane(op);

	return group_table_evict(group_table_of(op), pane) && group_table_sweep(group_table_of(op), pane);
}

static op_step *relief(const struct op *op, bool lossy)
{
	if (op->scheduler->budget->spill)
		return op->node->window.range / op->node->window.pane <= MOST_SPILLED_PANES ? spill : NULL;
	if (lossy && crowded_pane(op))
		return evict_from_pane;
	return lossy && group_table_can_evict(group_table_of(op), &op->zsets[GROUPS]) ? evict_from_window : NULL;
}

/* Each group of a pane that has yet to enter may be new to the window. */
static size_t tick_memory(const struct op *op)
{
	const struct zset *groups = &op->zsets[GROUPS];
	size_t count = groups->table.count, needed = 0;

	for (size_t place = entered_count(op); place < pane_count(&op->panes); place++) {
		const struct zset *pane = &pane_at(&op->panes, place)->rows;

		count += pane->table.count;
		needed += pane->table.entries.size + pane->table.count * 8 * group_table_of(op)->older;
		groups = pane->table.count > groups->table.count ? pane : groups;
	}
	return needed + size_less(count * HASH_TABLE_INDEX_COST, op->zsets[GROUPS].table.index.capacity) +
	       group_table_memory_above(group_table_of(op), groups, count);
}

static bool reset(struct op *op)
{
	op->marks[TURNED] = 0;
	return true;
}

static bool rebuild(struct op *op)
{
	for (size_t place = 0; place < entered_count(op); place++)
		hash_table_seal(&pane_at(&op->panes, place)->rows.table);
	return true;
}

static bool other_row(struct op *op)
{
	const struct group_table *table = group_table_of(op);
	const struct grouping *grouping = &op->node->grouping;
	bool present = group_table_other_row(op);

	for (size_t i = 0; op->scheduler->now <= op->marks[EXTREMES_LOST] && i < grouping->measure_count; i++)
		if (table->layout.accumulators[grouping->measures[i].fold].kind >= ACCUMULATOR_MIN)
			op->row[grouping->key_count + i] = (struct value){ 0 };
	return present;
}

const struct op_type sliding_aggregate_op = { .size = sizeof(struct group_table),
					      .describe = group_table_describe,
					      .start = start,
					      .push = push,
					      .tick = tick,
					      .next_tick = next_tick,
					      .relief = relief,
					      .tick_memory = tick_memory,
					      .reset = reset,
					      .rebuild = rebuild,
					      .other_row = other_row,
					      .takes_keyless = true };
