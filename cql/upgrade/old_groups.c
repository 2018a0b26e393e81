/* The groups of a version 1 circuit, and how totals get into today's.
 *
 * A grouping had three tables. A group's words are its flags, its weight, and then for each fold a count and a value.
 * A value's key is its fold's number, its group's key and itself. A change's key is its group's, and then the measures
 * that were last sent. */
#include <math.h>
#include <stdlib.h>

#include "cql/exec/operators/group_numbers.h"
#include "cql/exec/operators/group_values.h"
#include "cql/exec/state/exact_sum.h"
#include "cql/upgrade/conversion.h"

enum { OLD_GROUPS, OLD_VALUES, OLD_CHANGES };
enum { FLAGS, WEIGHT, GROUP_WORDS };
enum { VALUE_KEY_SIZE = 4, VALUE_WORDS };
enum { CHANGE_KEY_SIZE = 1, CHANGE_WORDS };
enum { OLD_NOTED = 2 }; /* a flag. Today's are the old ones shifted left by one. */

/* As operators/group.c has them. */
enum { CHANGES = GROUPS + 1, CHANGE_LINK = 1, SHOWN = 8 };

static bool is_extreme(const struct expr *fold)
{
	return fold->aggregate->fold >= FOLD_MIN && fold->aggregate->fold <= FOLD_OR;
}

/* After its count. */
static size_t words_of(const struct expr *fold)
{
	enum fold_kind kind = fold->aggregate->fold;
	enum type type = fold->args[0]->type;

	if (kind == FOLD_SUM || kind == FOLD_SPREAD)
		return exact_sum_words(type) + (kind == FOLD_SPREAD ? exact_square_words(type) : 0);
	return kind != FOLD_COUNT;
}

static size_t offset_of(const struct exprs *folds, size_t fold)
{
	size_t offset = GROUP_WORDS;

	for (size_t i = 0; i < fold; i++)
		offset += 1 + words_of(folds->items[i]);
	return offset;
}

size_t old_group_words(const struct exprs *folds)
{
	return offset_of(folds, folds->count);
}

/* A sum counts its values too. */
size_t old_fold_find(const struct exprs *folds, const struct expr *call)
{
	for (size_t i = 0; i < folds->count; i++) {
		const struct expr *fold = folds->items[i];
		enum fold_kind kind = fold->aggregate->fold;

		if (fold->distinct || call->distinct ? expr_equal(fold, call)
						     : (kind == call->aggregate->fold ||
							(kind == FOLD_SUM && call->aggregate->fold == FOLD_COUNT)) &&
							       expr_equal(fold->args[0], call->args[0]) &&
							       expr_equal(fold->args[1], call->args[1]))
			return i;
	}
	return NO_COLUMN;
}

/* Where no row ever left, an extreme of these types was a word. Any other was among the values. */
static bool is_word(const struct expr *fold)
{
	return fold->args[0]->type == TYPE_INT || fold->args[0]->type == TYPE_TIME;
}

static size_t fold_of_value(const struct hash_table *values, const struct entry *value)
{
	uint16_t fold;

	memcpy(&fold, hash_table_key(values, value), sizeof fold);
	return fold;
}

/* The word of an extreme that was among the values becomes the link to one. Where no row ever left, there is just one.
 */
struct hash_table *old_groups_read(struct conversion *conversion, const struct old_node *node)
{
	struct hash_table *groups =
		conversion_read(conversion, 0, OLD_PIECE_TABLE(OLD_GROUPS) + (int64_t)node->part, node->word_count);
	struct hash_table *values =
		conversion_read(conversion, 1, OLD_PIECE_TABLE(OLD_VALUES) + (int64_t)node->part, VALUE_WORDS);

	for (size_t i = 0; i < node->folds.count; i++)
		if (is_extreme(node->folds.items[i]) && !is_word(node->folds.items[i]))
			hash_table_for_each(groups, group)
				group->words[offset_of(&node->folds, i) + 1] = 0;
	hash_table_for_each(values, value) {
		size_t fold = fold_of_value(values, value);
		struct entry *group = hash_table_find(groups, hash_table_key(values, value) + sizeof(uint16_t),
						      (size_t)value->words[VALUE_KEY_SIZE]);

		conversion_check(conversion, fold < node->folds.count);
		if (!group || !group->words[FLAGS])
			value->words[0] = 0;
		else if (value->words[0] && is_extreme(node->folds.items[fold]) && !is_word(node->folds.items[fold]))
			group->words[offset_of(&node->folds, fold) + 1] = 1 + (int64_t)hash_table_offset(values, value);
	}
	return groups;
}

int64_t old_group_totals(struct conversion *conversion, const struct old_node *node, const struct entry *group)
{
	const struct hash_table *values = &conversion->tables[1];
	const int64_t *words = group->words + GROUP_WORDS;

	for (size_t i = 0; i < node->folds.count; words += 1 + words_of(node->folds.items[i++])) {
		const struct expr *fold = node->folds.items[i];
		struct old_total *total = &conversion->totals[i];
		enum type type = fold->args[0]->type;

		*total = (struct old_total){ .count = words[0], .variance = NAN };
		if (!total->count)
			continue;
		if (fold->aggregate->fold == FOLD_SUM && type == TYPE_FLOAT)
			total->value = value_real(exact_sum((const uint64_t *)words + 1, type));
		else if (fold->aggregate->fold == FOLD_SUM)
			memcpy(&total->sum, words + 1, sizeof total->sum);
		else if (is_extreme(fold) && is_word(fold))
			total->value = value_integer(type, words[1]);
		else if (is_extreme(fold) && words[1])
			tuple_get(hash_table_key(values, hash_table_at(values, (size_t)words[1] - 1)) +
					  sizeof(uint16_t) + group->key_size,
				  &total->value);
	}
	return group->words[WEIGHT];
}

void group_add_values(struct conversion *conversion, struct group_table *table, struct entry *group, size_t fold,
		      size_t width, int64_t count, int64_t times)
{
	size_t keys = table->op.node->grouping.key_count;
	const struct vector *columns = conversion_columns(conversion, conversion->new_values, keys + width);
	struct accumulator_rows rows = { .states = &(int64_t *){ group->words },
					 .count = 1,
					 .values = columns + keys,
					 .counts = &(struct vector){ .type = TYPE_INT, .integers = &count },
					 .times = &times };

	if (table->folds[fold].values)
		conversion_check(conversion, group_values_add(table, fold, columns, keys + width, rows));
	else
		accumulator_add(&table->layout.accumulators[fold], rows);
}

/* A variance that was not kept is taken to be the most that it can be: see conversion_convert_row. */
static double variance_of(const struct conversion *conversion, const struct expr *call, const struct old_total *total)
{
	if (call->aggregate->fold == FOLD_SUM_VARIANCE)
		return isnan(total->variance) ? conversion->heaviest.sum * (double)total->sum : total->variance;
	return isnan(total->variance) || total->sum ? conversion->heaviest.count * (double)total->count
						    : total->variance;
}

void group_add_total(struct conversion *conversion, struct group_table *table, struct entry *group, size_t fold,
		     const struct old_total *total, int64_t times)
{
	const struct grouping *grouping = &table->op.node->grouping;
	const struct accumulator *accumulator = &table->layout.accumulators[fold];
	struct value *value = &conversion->new_values[grouping->key_count];
	uint64_t *words = (uint64_t *)group->words + accumulator->offset;
	unsigned __int128 sum = (unsigned __int128)total->sum * (uint64_t)times;

	if (accumulator->kind > ACCUMULATOR_SUM) {
		*value = accumulator->kind == ACCUMULATOR_VARIANCE
				 ? value_real(variance_of(conversion, grouping->folds.items[fold], total))
				 : total->value;
		group_add_values(conversion, table, group, fold, 1, total->count, times);
	} else if (accumulator->count) {
		group->words[accumulator->count] += total->count * times;
	}
	if (accumulator->kind == ACCUMULATOR_SUM)
		exact_merge(words, (const uint64_t[]){ (uint64_t)sum, (uint64_t)(sum >> 64) }, 2, false);
	if (accumulator->kind == ACCUMULATOR_EXACT_SUM)
		exact_add(words, &(struct value){ .type = TYPE_FLOAT, .real = total->rest }, times);
}

/* A look-up that follows from the other keys is no longer one itself. The new keys are also in `new_values`. */
static struct hash_table_key convert_key(struct conversion *conversion, const struct op *op, const uint8_t *old)
{
	const struct counterpart *own = counterpart_of(conversion, op);
	struct row_keys *keys = &op->scheduler->keys;

	tuple_get_row(old, conversion->old_values, own->keys.count);
	for (size_t i = 0; i < op->node->grouping.key_count; i++)
		conversion->new_values[i] = conversion->old_values[own->row.places[i]];
	conversion_check(conversion, row_keys_encode_values(keys, (struct hash_table_key){ 0 }, conversion->new_values,
							    op->node->grouping.key_count, op_error(op)));
	return keys->keys[0];
}

/* Counts and sums have the form that they had. Two groups become one if only a look-up told them apart. */
static void convert_folds(struct conversion *conversion, struct group_table *table, const struct old_node *node,
			  const struct entry *old, struct entry *group)
{
	const struct exprs *folds = &table->op.node->grouping.folds;

	group->words[0] += old_group_totals(conversion, node, old);
	for (size_t i = 0; i < folds->count; i++) {
		const struct expr *call = folds->items[i];
		const struct accumulator *accumulator = &table->layout.accumulators[i];
		size_t fold = call->distinct ? old_fold_find(&node->folds, call)
					     : old_total_find(&node->folds, call->aggregate->fold, call);

		conversion_check(conversion, fold < node->folds.count);

		const int64_t *words = old->words + offset_of(&node->folds, fold);

		if (accumulator->kind == ACCUMULATOR_VARIANCE || accumulator->kind >= ACCUMULATOR_MIN) {
			group_add_total(conversion, table, group, i, &conversion->totals[fold], 1);
			continue;
		}
		if (accumulator->count)
			group->words[accumulator->count] += words[0];
		exact_merge((uint64_t *)group->words + accumulator->offset, (const uint64_t *)words + 1,
			    accumulator->words, false);
	}
}

struct held_number {
	int64_t *state;
	size_t fold;
	struct value value;
	int64_t weight;
	bool least;
};

static int best_first(const void *a, const void *b)
{
	const struct held_number *one = a, *other = b;

	if (one->fold != other->fold)
		return one->fold < other->fold ? -1 : 1;
	return one->least ? value_compare(&one->value, &other->value) : value_compare(&other->value, &one->value);
}

/* They were in no order. A queue needs them as they came, and there the better had always come before the worse. */
static void add_numbers(struct conversion *conversion, struct group_table *table, struct held_number *values,
			size_t count)
{
	for (size_t fold = 0; fold < table->layout.count; fold++)
		if (table->folds[fold].numbers)
			zset_for_each(&table->op.zsets[GROUPS], group)
				group->words[table->layout.accumulators[fold].offset] = 0; /* it has the old link */
	if (count)
		qsort(values, count, sizeof *values, best_first);
	for (struct held_number *next = values; count--; next++) {
		struct vector column = { .type = next->value.type,
					 .nulls = &(bool){ false },
					 .integers = &next->value.integer };
		struct accumulator_rows row = {
			.states = &next->state, .count = 1, .values = &column, .times = &next->weight
		};

		conversion_check(conversion, group_numbers_add(table, next->fold, row));
	}
}

static void convert_values(struct conversion *conversion, struct group_table *table, const struct old_node *node)
{
	const struct hash_table *values = &conversion->tables[1];
	const struct exprs *folds = &table->op.node->grouping.folds;
	struct held_number *numbers = NULL;
	size_t number_count = 0;

	hash_table_for_each(values, value) {
		size_t fold = old_fold_find(folds, node->folds.items[fold_of_value(values, value)]);
		const uint8_t *key = hash_table_key(values, value) + sizeof(uint16_t);

		if (!value->words[0] || fold >= folds->count || !table->folds[fold].values || *key >= TUPLE_UNUSED)
			continue;

		const uint8_t *end = hash_table_key(values, value) + value->key_size;
		size_t width = table->op.node->grouping.key_count;
		struct hash_table_key converted = convert_key(conversion, &table->op, key);
		struct entry *group = hash_table_find(&table->op.zsets[GROUPS].table, converted.bytes, converted.size);

		for (key += value->words[VALUE_KEY_SIZE]; key < end; width++)
			key = tuple_get(key, &conversion->new_values[width]);
		if (!table->folds[fold].numbers)
			conversion_hold_row(conversion, table->folds[fold].values, (struct hash_table_key){ 0 }, width,
					    value->words[0]);
		else if (group)
			arena_append(conversion->compiler.arena, numbers, number_count,
				     { .state = group->words,
				       .fold = fold,
				       .value = conversion->new_values[width - 1],
				       .weight = value->words[0],
				       .least = folds->items[fold]->aggregate->fold == FOLD_MIN });
	}
	add_numbers(conversion, table, numbers, number_count);
	group_values_rebuild(&table->op);
}

static void convert_changes(struct conversion *conversion, struct op *op, const struct old_node *node)
{
	const struct grouping *grouping = &op->node->grouping;
	const struct hash_table *changes =
		conversion_read(conversion, 0, OLD_PIECE_TABLE(OLD_CHANGES) + (int64_t)node->part, CHANGE_WORDS);

	hash_table_for_each(changes, change) {
		const uint8_t *key = hash_table_key(changes, change);
		size_t size = (size_t)change->words[CHANGE_KEY_SIZE];
		struct entry *group = hash_table_find(&op->zsets[GROUPS].table, key, size);

		if (!group)
			continue;

		if (change->key_size > size) {
			conversion_read_row(conversion, op, key);
			memmove(conversion->new_values, conversion->new_values + grouping->key_count,
				grouping->measure_count * sizeof *conversion->new_values);
		}

		struct entry *noted = conversion_hold_row(conversion, &op->zsets[CHANGES], (struct hash_table_key){ 0 },
							  change->key_size > size ? grouping->measure_count : 0, 1);

		noted->words[CHANGE_LINK] = zset_link(&op->zsets[GROUPS], group);
		group->words[group_table_of(op)->layout.flags] |= OLD_NOTED << 1;
	}
}

/* At its next tick it takes back every row that it has sent. */
static void empty_groups(struct conversion *conversion, struct group_table *table)
{
	const struct traits *traits = &table->op.node->grouping.traits;
	int64_t now = conversion->scheduler->now;

	zset_for_each(&table->op.zsets[GROUPS], group) {
		conversion_check(conversion, table->before_change(table, group));

		int64_t flags = group->words[table->layout.flags];

		memset(group->words, 0, 8 * table->layout.word_count);
		group->words[table->layout.flags] = flags;
	}
	for (size_t i = 0; i < table->layout.count; i++)
		if (table->folds[i].values)
			zset_free(table->folds[i].values);
	conversion_mark(conversion, schedule_next(&traits->schedule, now) - traits->range,
			now + conversion->scheduler->circuit->time_step, QUALITY_SHORT);
}

/* Its pending changes are part of what it sends. */
static void send_groups(struct conversion *conversion, struct group_table *table)
{
	struct op *op = &table->op;

	zset_for_each(&op->zsets[GROUPS], group)
		conversion_check(conversion, table->before_change(table, group));
	conversion_tick(conversion, op, false);
	zset_for_each(&op->zsets[GROUPS], group) {
		if (!(group->words[table->layout.flags] & SHOWN))
			continue;
		tuple_get_row(zset_key(&op->zsets[GROUPS], group), op->row, op->node->grouping.key_count);
		group_table_read(table, group);
		memcpy(conversion->new_values, op->row, op->node->row.count * sizeof *op->row);
		conversion_send(conversion, op, 1);
	}
}

/* The `other` group of a window is left out, as its rows are. The time that they are of is marked already. */
void old_groups_convert(struct conversion *conversion, struct op *op, bool sends)
{
	const struct counterpart *own = counterpart_of(conversion, op);
	const struct hash_table *groups = old_groups_read(conversion, own->node);
	struct group_table *table = group_table_of(op);
	uint8_t other = op->scheduler->plan->scan_count ? KEY_LOST : KEY_EVICTED;
	bool changes = op->node->kind == NODE_GROUP;

	hash_table_for_each(groups, old) {
		const uint8_t *bytes = hash_table_key(groups, old);
		bool keyless = old->key_size && *bytes >= TUPLE_UNUSED;

		if (!old->words[FLAGS] || (keyless && !op->node->grouping.append_only))
			continue;

		struct hash_table_key key = keyless ? (struct hash_table_key){ .bytes = &other, .size = 1 }
						    : convert_key(conversion, op, bytes);
		struct entry *group = hash_table_enter(&op->zsets[GROUPS].table, key.bytes, key.size, op_error(op));

		conversion_check(conversion, group);
		convert_folds(conversion, table, own->node, old, group);
		if (table->layout.flags)
			group->words[table->layout.flags] =
				(changes ? (old->words[FLAGS] & ~OLD_NOTED) << 1 : 0) | (keyless ? GROUP_FROZEN : 0);
	}
	convert_values(conversion, table, own->node);
	op->marks[WATCHED] = own->node->marks[WATCHED];
	op->lossy_until = own->node->marks[MARK_EVICTED] ? INT64_MAX : 0;
	if (!changes)
		return;
	op->marks[MARK_BEGUN] = own->node->marks[MARK_BEGUN];
	if (!sends)
		convert_changes(conversion, op, own->node);
	if (own->restarts)
		empty_groups(conversion, table);
	if (sends)
		send_groups(conversion, table);
}
