/* GROUP BY, sending changes. When a group first changes after a tick, its row as it was is noted. At the next tick that
 * row leaves and the new one comes, so a tick costs what changed.
 *
 * Under ISTREAM, a group that was evicted and came back would be announced twice. So a Bloom filter remembers the keys
 * that were evicted, and their rows go to `other`. Its false positives can only hide a new group. */
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/operators/group_eviction.h"
#include "cql/exec/operators/group_values.h"
#include "cql/exec/time/idle_skip.h"
#include "cql/types/byte_size.h"

enum {
	CHANGES = GROUPS + 1,
	FORGOTTEN,
	OWN_ZSETS
}; /* Z-sets. The last has one entry, whose key is the filter's bits. */
enum { ALIVE = GROUP_FROZEN << 1, NOTED = ALIVE << 1, SHOWN = NOTED << 1 }; /* a group's flags */
enum { GROUP_LINK = 1, CHANGE_WORDS };     /* a change's words. Its key is the group's old measures, if it was shown. */
enum { BEGUN = WATCHED + 1, FILTER_SEED }; /* marks. The seed is 0 until a group has been forgotten. */
enum { FILTER_PROBES = 3, LARGEST_FILTER = 1 << 20 };

struct changing_groups {
	struct group_table table;
	bool announces; /* its new groups are what the query prints */
	size_t idle;    /* groups that have had no flags since the last sweep */
	struct value *old;
};

static struct changing_groups *group_of(const struct op *op)
{
	return CONTAINER_OF(group_table_of(op), struct changing_groups, table);
}

static bool note_change(struct group_table *table, struct entry *group)
{
	struct op *op = &table->op;
	const struct grouping *grouping = &op->node->grouping;
	struct row_keys *keys = &op->scheduler->more_keys;
	int64_t *flags = &group->words[table->layout.flags];

	if (*flags & NOTED)
		return true;
	*flags |= ALIVE | NOTED | (zset_is_keyless(&op->zsets[GROUPS], group) ? GROUP_FROZEN : 0);
	if (*flags & SHOWN)
		group_table_read(table, group);

	struct entry *change =
		row_keys_encode_values(keys, (struct hash_table_key){ 0 }, op->row + grouping->key_count,
				       *flags & SHOWN ? grouping->measure_count : 0, op_error(op))
			? zset_add(&op->zsets[CHANGES], keys->keys->bytes, keys->keys->size, 1, op_error(op))
			: NULL;

	if (change)
		change->words[GROUP_LINK] = zset_link(&op->zsets[GROUPS], group);
	return change;
}

/* Tests a key's bits in the filter, and sets them if asked. With no filter, any key may have been forgotten. */
static bool probe_filter(const struct op *op, struct hash_table_key key, bool set)
{
	struct entry *filter = hash_table_at(&op->zsets[FORGOTTEN].table, 0);
	uint64_t hash = XXH3_64bits_withSeed(key.bytes, key.size, (uint64_t)op->marks[FILTER_SEED]);
	bool all = true;

	for (uint64_t i = 0; filter && i < FILTER_PROBES; i++) {
		uint64_t bit = ((hash >> 32) + i * (uint32_t)hash) % (8 * (uint64_t)filter->key_size);
		uint8_t *byte = (uint8_t *)(filter->words + 1) + bit / 8;

		all &= *byte >> bit % 8 & 1;
		*byte |= (uint8_t)(set << bit % 8);
	}
	return all;
}

static bool was_forgotten(const struct group_table *table, struct hash_table_key key)
{
	const struct op *op = &table->op;

	return op->marks[FILTER_SEED] && probe_filter(op, key, false) &&
	       !hash_table_find(&op->zsets[GROUPS].table, key.bytes, key.size);
}

/* Remembers the groups that have no weight left, or all. */
static void forget_groups(struct op *op, bool all)
{
	struct hash_table *filter = &op->zsets[FORGOTTEN].table;
	size_t size = LARGEST_FILTER;

	while (size > op->scheduler->budget->limit / 16)
		size /= 2;
	if (!group_of(op)->announces)
		return;
	if (!op->marks[FILTER_SEED]) {
		struct entry *bits = hash_table_begin_entry(filter, size, &(struct error){ 0 });

		op->marks[FILTER_SEED] = (int64_t)(op->scheduler->seed | 1);
		if (bits) {
			hash_table_end_entry(filter, bits, size);
			memset(bits->words + 1, 0, size);
			bits->words[0] = 1;
			buffer_trim(&filter->entries, filter->budget);
		}
	}
	zset_for_each(&op->zsets[GROUPS], group)
		if (all || !group->words[0])
			probe_filter(op,
				     (struct hash_table_key){ .bytes = zset_key(&op->zsets[GROUPS], group),
							      .size = group->key_size },
				     true);
}

/* Lays its second half over its first, which forgets no key. */
static bool halve_filter(struct op *op)
{
	struct hash_table *filter = &op->zsets[FORGOTTEN].table;
	struct entry *bits = hash_table_at(filter, 0);
	uint8_t *bytes = (uint8_t *)(bits->words + 1);

	bits->key_size /= 2;
	for (size_t i = 0; i < bits->key_size; i++)
		bytes[i] |= bytes[bits->key_size + i];
	filter->entries.size = hash_table_entry_size(filter, bits->key_size);
	buffer_trim(&filter->entries, filter->budget);
	return true;
}

/* The STREAM or OUTPUT whose answers its groups are part of. */
static const struct node *reader_of(const struct op *op)
{
	while (op->parent && op->node->kind != NODE_STREAM)
		op = op->parent;
	return op->node;
}

static void start(struct op *op, struct arena *arena)
{
	struct changing_groups *self = group_of(op);

	group_table_start(&self->table, arena, OWN_ZSETS, true);
	op->zsets[CHANGES].table.word_count = CHANGE_WORDS;
	op->zsets[CHANGES].table.listed = op->zsets[FORGOTTEN].table.listed = op->zsets[FORGOTTEN].lasting = true;
	self->announces =
		op->scheduler->live && op->node->grouping.append_only && reader_of(op)->mode == STREAM_MODE_INSERTS;
	self->table.before_change = note_change;
	self->table.noted_flag = NOTED;
	self->table.refuses = self->announces ? was_forgotten : NULL;
	self->old = arena_new(arena, struct value, op->node->row.count);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	return group_table_add(group_table_of(op), &op->zsets[GROUPS], side, rows);
}

static bool same_values(const struct value *a, const struct value *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (value_compare(&a[i], &b[i]))
			return false;
	return true;
}

/* Rows for its other folds may still be on their way out. */
static bool holds_values(const struct group_table *table, const struct entry *group)
{
	for (size_t i = 0; i < table->layout.count; i++)
		if (group->words[table->layout.accumulators[i].count])
			return true;
	return group->words[0];
}

static void add_change(struct changing_groups *self, const struct entry *change)
{
	struct group_table *table = &self->table;
	struct op *op = &table->op;
	const struct grouping *grouping = &op->node->grouping;
	struct entry *group = zset_at(&op->zsets[GROUPS], (link_t)change->words[GROUP_LINK]);
	int64_t *flags = &group->words[table->layout.flags];
	bool was = *flags & SHOWN, keyless = zset_is_keyless(&op->zsets[GROUPS], group);
	bool is = !keyless &&
		  (group->words[0] || group_table_has_zero(table) || (was && grouping->fill && !grouping->append_only));

	*flags = is || holds_values(table, group) ? (*flags & GROUP_FROZEN) | ALIVE | (is ? SHOWN : 0) : 0;
	self->idle += !*flags;
	if (keyless)
		return;
	tuple_get_row(zset_key(&op->zsets[GROUPS], group), op->row, grouping->key_count);
	if (was) {
		memcpy(self->old, op->row, grouping->key_count * sizeof *op->row);
		tuple_get_row(zset_key(&op->zsets[CHANGES], change), self->old + grouping->key_count,
			      grouping->measure_count);
	}
	if (is)
		group_table_read(table, group);
	if (was && is &&
	    same_values(self->old + grouping->key_count, op->row + grouping->key_count, grouping->measure_count))
		return;
	if (was)
		row_batch_add(&op->out, self->old, -1);
	if (is)
		row_batch_add(&op->out, op->row, 1);
}

static bool send_changes(struct op *op)
{
	const struct hash_table *changes = &op->zsets[CHANGES].table;
	const struct entry *change = hash_table_at(changes, op->cursor.offset);
	size_t seen = 0, most = budget_batch_rows(op->scheduler->budget, op->scheduler->capacity);

	for (op->out.count = 0; change && op->out.count + 2 <= most && seen++ < BATCH_ROWS;
	     change = hash_table_next(changes, change))
		add_change(group_of(op), change);
	op->scheduler->work += seen;
	op->cursor.offset = change ? hash_table_offset(changes, change) : 0;
	return op_send(op, &op->out, change ? send_changes : op->cursor.then);
}

static bool begin_changes(struct op *op, op_step *then)
{
	op->cursor.offset = 0;
	op->cursor.then = then;
	return send_changes(op);
}

static bool sweep(struct op *op)
{
	zset_free(&op->zsets[CHANGES]);
	group_of(op)->idle = 0;
	return group_table_sweep(group_table_of(op), &op->zsets[GROUPS]);
}

static bool end_tick(struct op *op)
{
	size_t idle = group_of(op)->idle;

	zset_clear(&op->zsets[CHANGES]);
	return idle <= 64 || 2 * idle <= op->zsets[GROUPS].table.count || sweep(op);
}

/* When the time that rates are over changes, every group does. */
static bool tick(struct op *op)
{
	struct group_table *table = group_table_of(op);
	int64_t watched = group_table_watched(table);

	if (table->always && !op->marks[BEGUN]) {
		struct entry *only = hash_table_enter(&op->zsets[GROUPS].table, (const uint8_t *)"", 0, op_error(op));

		if (!only || !note_change(table, only))
			return false;
	}
	op->marks[BEGUN] = true;
	for (struct entry *group = watched != op->marks[WATCHED] ? hash_table_at(&op->zsets[GROUPS].table, 0) : NULL;
	     group; group = hash_table_next(&op->zsets[GROUPS].table, group))
		if (group->words[table->layout.flags] & SHOWN && !note_change(table, group))
			return false;
	op->marks[WATCHED] = watched;
	return begin_changes(op, end_tick);
}

/* Whether no row has come or gone since its last tick. */
static bool awaits_only_time(const struct op *op)
{
	return !op->zsets[CHANGES].table.count && (!group_table_of(op)->always || op->marks[BEGUN]);
}

static int64_t next_tick(const struct op *op)
{
	bool shows_some = false;

	for (const struct entry *group = group_table_of(op)->has_rates ? hash_table_at(&op->zsets[GROUPS].table, 0)
								       : NULL;
	     group && !shows_some; group = hash_table_next(&op->zsets[GROUPS].table, group))
		shows_some = group->words[group_table_of(op)->layout.flags];
	return op_tick_if(op, shows_some || !awaits_only_time(op));
}

/* Its rates change at each tick, but that may not matter above. They stay the same while its window lies wholly within
 * the input, and NULL once it has left that. */
static int64_t idle_until(const struct op *op, int64_t first)
{
	int64_t range = op->node->grouping.traits.range, end = op->scheduler->coverages->to;

	(void)first;
	if (!awaits_only_time(op))
		return 0;
	if (idle_counts_only_at_end(op) || idle_is_shown_as_it_is(op) ||
	    (range && schedule_last(&op->node->schedule, op->scheduler->now) - range >= end))
		return INT64_MAX;
	return range && op->marks[WATCHED] == range ? end : 0;
}

/* The operators above learn of it at once, out of turn, which lets them give their memory back too. */
static bool evict(struct op *op)
{
	op_lose(op, INT64_MAX);
	if (!group_table_evict(group_table_of(op), &op->zsets[GROUPS]))
		return false;
	forget_groups(op, false);
	return begin_changes(op, sweep);
}

static bool send_early(struct op *op)
{
	return begin_changes(op, sweep);
}

static bool sweep_values(struct op *op)
{
	return group_values_sweep(group_table_of(op), true);
}

/* Changes that are sent early cancel out by the tick, unless something above ticks more often. */
static op_step *relief(const struct op *op, bool lossy)
{
	if (op->node->constant || !op->scheduler->live)
		return NULL;
	if (op->zsets[FORGOTTEN].table.entries.size > op->scheduler->budget->limit / 4)
		return halve_filter;
	for (size_t i = OWN_ZSETS; i < op->zset_count; i++)
		if (evict_is_worth_sweeping(&op->zsets[i]))
			return sweep_values;
	if (lossy)
		return group_table_can_evict(group_table_of(op), &op->zsets[GROUPS]) ? evict : NULL;
	return reader_of(op)->schedule.count <= 1 &&
			       8 * op->zsets[CHANGES].table.count > op->zsets[GROUPS].table.count + 64
		       ? send_early
		       : NULL;
}

/* It also keeps room to note the changes that an eviction makes. What a change will take above is not known, and a
 * guess that is too high only has it sent early. */
static size_t tick_memory(const struct op *op)
{
	enum { CHANGE_COST = 256 };
	const struct zset *groups = &op->zsets[GROUPS], *changes = &op->zsets[CHANGES];
	size_t note = hash_table_entry_size(&changes->table, 9 * op->node->grouping.measure_count);

	return size_less(groups->table.count / 2 * note, hash_table_memory(&changes->table)) +
	       (relief(op, false) == send_early ? changes->table.count * CHANGE_COST : 0) +
	       group_table_memory_above(group_table_of(op), groups, groups->table.count);
}

static bool reset(struct op *op)
{
	forget_groups(op, true);
	op->marks[BEGUN] = false;
	return true;
}

static bool other_row(struct op *op)
{
	group_table_take_other(group_table_of(op));
	return group_table_other_row(op);
}

const struct op_type group_op = { .size = sizeof(struct changing_groups),
				  .describe = group_table_describe,
				  .start = start,
				  .push = push,
				  .tick = tick,
				  .next_tick = next_tick,
				  .idle_until = idle_until,
				  .relief = relief,
				  .tick_memory = tick_memory,
				  .reset = reset,
				  .rebuild = group_values_rebuild,
				  .other_row = other_row,
				  .takes_keyless = true,
				  .timeless = true,
				  .holds_back = true };
