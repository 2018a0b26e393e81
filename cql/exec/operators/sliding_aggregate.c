/* GROUP BY over a sliding window, sending every group at each tick. A tick costs the same whatever the range.
 *
 * Each pane has its own groups. They are added to the window's groups when the pane enters, and subtracted when it
 * leaves. Extremes cannot be subtracted, so for them the panes are a queue made of two stacks. A group has the extremes
 * of the newer stack in its state, and those of the older one after that. When the older stack is empty the newer is
 * turned over onto it: each pane's extremes are replaced by what its group's older ones will be once it has left. */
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

/* Finds the next groups by their keys, and notes the links. */
static bool look_up(struct op *op, struct pairs *pairs)
{
	struct hash_table_key keys[HASH_TABLE_BATCH];
	size_t link = group_table_of(op)->layout.word_count;

	for (pairs->count = 0; pairs->count < HASH_TABLE_BATCH && pairs->next;
	     pairs->next = hash_table_next(&pairs->pane->table, pairs->next)) {
		keys[pairs->count] = (struct hash_table_key){ .bytes = zset_key(pairs->pane, pairs->next),
							      .size = pairs->next->key_size,
							      .hash = pairs->next->hash };
		pairs->rows[pairs->count++] = pairs->next->words;
	}
	if (!hash_table_enter_all(&op->zsets[GROUPS].table, keys, pairs->count, pairs->groups, op_error(op)))
		return false;
	for (size_t i = 0; i < pairs->count; i++)
		pairs->rows[i][link] = zset_link(&op->zsets[GROUPS], entry_of_words(pairs->groups[i]));
	return true;
}

/* Finds them by the links. False after the last. */
static bool follow(const struct op *op, struct pairs *pairs)
{
	size_t link = group_table_of(op)->layout.word_count;

	for (pairs->count = 0; pairs->count < HASH_TABLE_BATCH && pairs->next;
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

/* Drops the groups of no rows. That moves the others, which each pane must then find again. */
static bool sweep(struct op *op)
{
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
		if (place == 1)
			zset_clear(&op->zsets[GROUPS]);
		return op_then(op, tick);
	}
	if (place == pane_count(&op->panes)) {
		op->marks[ENTERED] = op->scheduler->now;
		return group_table_send(group_table_of(op), NULL);
	}
	for (struct pairs pairs = pairs_of(op, place); pairs.next;) {
		if (!look_up(op, &pairs))
			return false;
		states_merge(&group_table_of(op)->layout, pairs.groups, pairs.rows, pairs.count);
	}
	pane_seal(&op->panes, pane_at(&op->panes, place));
	op->marks[ENTERED] = pane_at(&op->panes, place)->start + 1;
	return op_then(op, tick);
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
