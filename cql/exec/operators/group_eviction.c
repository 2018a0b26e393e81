#include "cql/exec/operators/group_eviction.h"

#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/operators/group_values.h"
#include "cql/exec/state/sorter.h"
#include "cql/types/byte_size.h"

static size_t value_count(const struct group_table *table)
{
	size_t count = 0;

	for (size_t i = 0; i < table->layout.count; i++)
		count += table->folds[i].values ? zset_count(table->folds[i].values) : 0;
	return count;
}

size_t group_table_memory_above(const struct group_table *table, const struct zset *groups, size_t count)
{
	enum { MEASURE_SIZE = 3 /* as a small INT */, ENTRY_SIZE = sizeof(struct entry) + 2 * sizeof(int64_t) };
	size_t key = groups->table.entries.size / MAX(groups->table.count, 1), needed = 0;
	size_t row = size_less(key, hash_table_entry_size(&groups->table, 0)) +
		     MEASURE_SIZE * table->op.node->grouping.measure_count;

	count += count / 4; /* as buffers grow by that much */
	for (const struct op *above = table->op.parent; above && !above->node->filter; above = above->parent) {
		if (above->node->kind == NODE_MATERIALIZE && above->node->mode >= STREAM_MODE_WHOLE)
			needed += size_less(count * (ENTRY_SIZE + row + HASH_TABLE_INDEX_COST), op_memory(above));
		else if (above->node->kind == NODE_SORT && above->node->count < 0)
			needed += size_less(count * (ENTRY_SIZE + row + row / 2 + SORTER_ENTRY_COST), op_memory(above));
		else if (above->node->kind != NODE_MAP)
			break;
	}
	return needed;
}

bool group_table_can_evict(const struct group_table *table, const struct zset *groups)
{
	enum { FEWEST = 4 }; /* those of `other` never go */

	return table->op.node->grouping.append_only && (groups->table.count > FEWEST || value_count(table) > FEWEST);
}

/* A flood from many sources to one target makes one group with most of the values. Its count is high enough by then. */
static bool freeze_largest(struct group_table *table, struct zset *groups, bool *frozen)
{
	size_t values = value_count(table), least = MAX(values / 16, 2);

	for (struct entry *group = values > 2 * groups->table.count || !table->op.node->grouping.key_count
					   ? hash_table_at(&groups->table, 0)
					   : NULL;
	     group; group = hash_table_next(&groups->table, group)) {
		if (group->words[table->layout.flags] & GROUP_FROZEN || group_values_count(table, group, least) < least)
			continue;
		if (table->before_change && !table->before_change(table, group))
			return false;
		group->words[table->layout.flags] |= GROUP_FROZEN;
		for (size_t i = 0; i < table->layout.count; i++)
			if (table->layout.accumulators[i].kind == ACCUMULATOR_TREE)
				group->words[table->layout.accumulators[i].offset] = 0;
		*frozen = true;
	}
	return true;
}

static int64_t importance_of(const struct group_table *table, const struct group_sizes *sizes,
			     const struct entry *group)
{
	int64_t distinct = -1;

	for (size_t i = 0; i < table->layout.count; i++)
		if (table->op.node->grouping.folds.items[i]->distinct)
			distinct = MAX(distinct, group->words[table->layout.accumulators[i].count]);
	return group_sizes_importance(sizes, group, distinct < 0 ? MAX(group->words[0], 0) : distinct);
}

/* An EXCEPT that forgets a row of its second side may then give a false row. So such groups stay, unless they are most
 * of all. Returns the word that counts those rows, or 0 if no group is spared. */
static size_t spare_subtracted(struct group_table *table, const struct zset *groups)
{
	struct op *both = op_input(&table->op, 0);
	size_t subtracted = 0;

	if (both->node->kind != NODE_MAP || !both->node->subtracts)
		return 0;

	size_t word = table->layout.accumulators[0].count;

	zset_for_each(groups, group)
		subtracted += group->words[word] != 0;
	if (4 * subtracted < 3 * groups->table.count)
		return word;
	op_lose(op_input(both, 1), table->op.lossy_until);
	return 0;
}

static bool is_evictable(const struct group_sizes *sizes, const struct entry *group)
{
	return group->key_size && !zset_is_keyless(sizes->pane, group) && !group_sizes_spares(sizes, group);
}

bool group_table_evict(struct group_table *table, struct zset *groups)
{
	const struct state_layout *layout = &table->layout;
	struct evict evict = { 0 };
	bool frozen = false;

	if (layout->flags && !freeze_largest(table, groups, &frozen))
		return false;
	if (frozen)
		return true;

	int64_t *other = group_table_enter_special(table, groups, KEY_EVICTED, 1);

	if (!other || (table->before_change && !table->before_change(table, entry_of_words(other))))
		return false;

	struct group_sizes sizes = { .op = &table->op,
				     .pane = groups,
				     .grouped = &table->op.node->exprs,
				     .spared = spare_subtracted(table, groups) };
	bool good = group_sizes_count(&sizes);

	zset_for_each(groups, group)
		if (is_evictable(&sizes, group))
			evict_count(&evict, importance_of(table, &sizes, group));
	evict_decide(&evict);
	zset_for_each(groups, group) {
		if (!good || !is_evictable(&sizes, group) ||
		    !group_sizes_takes(&sizes, &evict, importance_of(table, &sizes, group)))
			continue;
		good = !table->before_change || table->before_change(table, group);

		int64_t flags = layout->flags ? group->words[layout->flags] & ~GROUP_FROZEN : 0;

		states_merge(layout, &other, &(int64_t *){ group->words }, 1);
		memset(group->words, 0, 8 * layout->word_count);
		group->words[layout->flags] = flags;
	}
	buffer_free(&sizes.counters, table->op.scheduler->budget);
	return good;
}

struct group_filter {
	struct hash_table_filter filter;
	size_t flags;
};

static bool is_needed(struct hash_table_filter *filter, const struct entry *group)
{
	return group->words[0] || group->words[CONTAINER_OF(filter, struct group_filter, filter)->flags];
}

bool group_table_sweep(struct group_table *table, struct zset *groups)
{
	struct group_filter filter = { .filter.keeps = is_needed, .flags = table->layout.flags };

	groups->dead = 0;
	return hash_table_retain(&groups->table, &filter.filter, op_error(&table->op)) &&
	       group_values_sweep(table, table->op.node->grouping.append_only);
}
