#include "cql/exec/operators/group_numbers.h"

#include "cql/exec/operators/group_values.h"
#include "cql/exec/state/extreme_queue.h"
#include "cql/exec/state/number_tree.h"

enum { SPARE_MEMORY = 64 << 10 }; /* that a fold may keep, however little it holds */

void group_numbers_start(struct group_table *table, size_t fold)
{
	const struct node *node = table->op.node;
	const struct expr *call = node->grouping.folds.items[fold];
	struct group_fold *own = &table->folds[fold];

	if (node->kind != NODE_GROUP || node->grouping.append_only || call->distinct || type_is_wide(call->type))
		return;
	own->numbers = own->in_turn ? NUMBERS_IN_QUEUE : NUMBERS_IN_TREE;
	own->values->table.word_count = own->in_turn ? EXTREME_WORDS : NUMBER_TREE_WORDS;
	own->values->table.listed = true;
}

/* What a value's ordered bits are XORed with, so that the best of a queue is the greatest. */
static int64_t twist_of(const struct group_table *table, size_t fold)
{
	bool least = table->op.node->grouping.folds.items[fold]->aggregate->fold == FOLD_MIN;

	return least && table->folds[fold].numbers == NUMBERS_IN_QUEUE ? -1 : 0;
}

bool group_numbers_add(struct group_table *table, size_t fold, struct accumulator_rows rows)
{
	const struct vector from = vector_from(*rows.values, rows.first);
	struct zset *values = table->folds[fold].values;
	int64_t twist = twist_of(table, fold), ranks[BATCH_ROWS], weights[BATCH_ROWS];
	struct extreme_rows ranked = { .states = rows.states,
				       .offset = table->layout.accumulators[fold].offset,
				       .count = rows.count,
				       .one_state = rows.one_state,
				       .ranks = from.integers,
				       .weights = rows.times };

	if (twist || from.type == TYPE_FLOAT) {
		for (size_t i = 0; i < rows.count; i++)
			ranks[i] = ordered_bits(from.type, from.integers[i]) ^ twist;
		ranked.ranks = ranks;
	}
	if (memchr(from.nulls, true, rows.count)) {
		for (size_t i = 0; i < rows.count; i++)
			weights[i] = from.nulls[i] ? 0 : rows.times[i];
		ranked.weights = weights;
	}
	if (table->folds[fold].numbers == NUMBERS_IN_QUEUE)
		return extreme_queue_add(values, ranked, op_error(&table->op));
	for (size_t i = 0; i < rows.count; i++)
		if (ranked.weights[i] && !number_tree_add(values, rows.states[i] + ranked.offset, ranked.ranks[i],
							  ranked.weights[i], op_error(&table->op)))
			return false;
	return true;
}

struct value group_numbers_read(const struct group_table *table, size_t fold, const struct entry *group,
				const struct expr *call)
{
	const struct zset *values = table->folds[fold].values;
	int64_t root = group->words[table->layout.accumulators[fold].offset], number;

	if (!root)
		return (struct value){ 0 };
	if (table->folds[fold].numbers == NUMBERS_IN_QUEUE)
		number = extreme_queue_best(values, root) ^ twist_of(table, fold);
	else if (call->aggregate->fold == FOLD_OR)
		number = number_tree_or(values, root);
	else
		number = number_tree_select(values, root, group_values_rank(call, number_tree_total(values, root)) - 1);
	return value_integer(call->type, ordered_bits(call->type, number));
}

bool group_numbers_sweep(struct group_table *table, size_t fold, bool all)
{
	struct zset *values = table->folds[fold].values, *groups = &table->op.zsets[GROUPS];
	struct buffer *entries = &values->table.entries;
	size_t offset = table->layout.accumulators[fold].offset;

	if (table->folds[fold].numbers == NUMBERS_IN_QUEUE)
		extreme_queue_sweep(values, groups, offset);
	else if (!number_tree_sweep(values, groups, offset, op_error(&table->op)))
		return false;
	if (all || entries->capacity > 4 * entries->size + SPARE_MEMORY)
		buffer_trim(entries, values->table.budget);
	return true;
}
