#include "cql/exec/operators/spill.h"

#include <sys/param.h>

#include "cql/exec/operators/group_values.h"

static bool spill_all(struct op *op)
{
	if (op->type->before_spill && !op->type->before_spill(op))
		return false;
	hash_table_free(&op->derived);
	for (size_t i = 0; i < op->zset_count; i++)
		if (!runs_add(&op->runs[i], &op->zsets[i], op_error(op)))
			return false;
	return !op->type->rebuild || op->type->rebuild(op);
}

op_step *spill_relief(const struct op *op)
{
	return op->scheduler->budget->spill ? spill_all : NULL;
}

bool spill_exists(const struct op *op)
{
	for (size_t i = 0; i < op->zset_count; i++)
		if (runs_exist(&op->runs[i]))
			return true;
	return false;
}

bool spill_begin_merge(struct op *op)
{
	bool good = spill_all(op);

	for (size_t i = 0; good && i < op->zset_count; i++)
		good = runs_begin(&op->runs[i], op_error(op));
	return good;
}

/* A part that fits in the CPU's cache is the fastest. */
bool spill_part_is_full(const struct zset *zset)
{
	return zset->table.entries.size > MIN(zset->table.budget->limit / 64, (size_t)128 << 10);
}

struct entry *spill_load_entry(struct op *op, size_t which)
{
	struct sorted_runs *runs = &op->runs[which];
	struct hash_table_key key = runs_key(runs);
	struct entry *entry = zset_add(&op->zsets[which], key.bytes, key.size, runs->entry->words[0], op_error(op));

	if (entry)
		memcpy(entry->words + 1, runs->entry->words + 1, (runs->model.word_count - 1) * sizeof *entry->words);
	return entry && runs_next(runs, op_error(op)) ? entry : NULL;
}

void spill_forget(struct op *op)
{
	for (size_t i = 0; i < op->zset_count; i++)
		runs_free(&op->runs[i]);
}

/* Merges the spilled parts of the next group. */
static bool load_group(struct op *op)
{
	struct group_table *table = group_table_of(op);
	struct sorted_runs *runs = &op->runs[GROUPS];
	struct entry *group =
		hash_table_enter(&op->zsets[GROUPS].table, runs_key(runs).bytes, runs_key(runs).size, op_error(op));

	if (!group)
		return false;
	do {
		states_merge(&table->layout, &(int64_t *){ group->words },
			     &(int64_t *){ (int64_t *)runs->entry->words }, 1);
		if (!runs_next(runs, op_error(op)))
			return false;
	} while (runs->entry && !tuple_compare(runs_key(runs).bytes, runs_key(runs).size,
					       zset_key(&op->zsets[GROUPS], group), group->key_size));
	return !table->layout.flags || group_values_load(table, group);
}

static bool send_spilled(struct op *op)
{
	for (size_t i = 0; i < op->zset_count; i++)
		zset_clear(&op->zsets[i]);
	value_counts_clear(&group_table_of(op)->counts);
	if (!op->runs[GROUPS].entry)
		return op_then(op, group_table_of(op)->after_spilled);
	while (op->runs[GROUPS].entry && !spill_part_is_full(&op->zsets[GROUPS]))
		if (!load_group(op))
			return false;
	return group_table_send(group_table_of(op), send_spilled);
}

bool spill_send_groups(struct op *op, op_step *then)
{
	group_table_of(op)->after_spilled = then;
	return send_spilled(op);
}
