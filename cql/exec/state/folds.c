#include "cql/exec/state/folds.h"

#include <math.h>
#include <sys/param.h>

#include "cql/exec/state/exact_sum.h"

typedef uint16_t fold_number;

static enum keeps keeps_of(const struct expr *call, bool only_gains)
{
	enum type type = call->args[0]->type;

	switch (call->aggregate->fold) {
	case FOLD_COUNT:
		return KEEPS_COUNT;
	case FOLD_SUM:
		return type == TYPE_FLOAT ? KEEPS_REAL_SUM : KEEPS_SUM;
	case FOLD_SPREAD:
		return KEEPS_MOMENTS;
	case FOLD_RANKS:
		return KEEPS_TREE;
	default:
		return only_gains && (type == TYPE_INT || type == TYPE_TIME) ? KEEPS_INTEGER : KEEPS_TREE;
	}
}

/* After the count. */
static size_t words_of(enum keeps keeps, enum type type)
{
	if (keeps == KEEPS_MOMENTS)
		return exact_sum_words(type) + exact_square_words(type);
	if (keeps == KEEPS_REAL_SUM)
		return exact_sum_words(type);
	return keeps == KEEPS_SUM ? 2 : keeps != KEEPS_COUNT;
}

static bool is_queue(const struct node *node)
{
	while (node->kind == NODE_MAP && node->input_count == 1)
		node = node->inputs[0];
	return node->kind == NODE_WINDOW || (node->kind == NODE_ROWS && !node->exprs.count);
}

/* Whether each group gets the fold's rows from one queue. */
static bool is_fed_in_turn(const struct node *node, size_t fold)
{
	const struct node *queues[2] = { 0 }; /* of the groups, and of `other` */

	for (const struct lane *lane = node->grouping.lanes; lane < node->grouping.lanes + node->grouping.lane_count;
	     lane++) {
		const struct node *input = node->inputs[lane->input];

		if (!lane->feeds[fold].values.count)
			continue;
		if (!is_queue(input) || (queues[lane->other] && queues[lane->other] != input))
			return false;
		queues[lane->other] = input;
	}
	return true;
}

static size_t summed_column(const struct grouping *grouping, size_t fold)
{
	const struct feed *feed = &grouping->lanes->feeds[fold];

	if (grouping->lane_count > 1 || grouping->folds.items[fold]->distinct || feed->values.count != 1 ||
	    feed->filter || feed->count || feed->values.items[0]->kind != EXPR_INPUT)
		return 0;
	return 1 + feed->values.items[0]->input.index;
}

size_t folds_start(struct folds *folds, struct arena *arena, size_t offset)
{
	const struct grouping *grouping = &folds->op->node->grouping;

	folds->count = grouping->folds.count;
	folds->items = arena_new(arena, struct group_fold, folds->count);
	for (size_t i = 0; i < folds->count; i++) {
		const struct expr *call = grouping->folds.items[i];
		enum keeps keeps = keeps_of(call, grouping->only_gains);
		bool extreme = call->aggregate->fold == FOLD_MIN || call->aggregate->fold == FOLD_MAX;

		folds->items[i] = (struct group_fold){ call,
						       keeps,
						       offset,
						       keeps == KEEPS_SUM ? summed_column(grouping, i) : 0,
						       extreme && grouping->only_gains,
						       extreme && is_fed_in_turn(folds->op->node, i) };
		offset += 1 + words_of(keeps, call->args[0]->type);
	}
	return offset;
}

/* `count` values, whose fold is `value`, `weight` times over. */
static void take_number(const struct group_fold *fold, int64_t *words, const struct value *value, int64_t count,
			int64_t weight)
{
	enum fold_kind kind = fold->call->aggregate->fold;

	if (fold->keeps == KEEPS_SUM) {
		fold_sum(words, value, count, weight);
		return;
	}
	if (fold->keeps == KEEPS_INTEGER) {
		words[1] = !words[0]          ? value->integer
			   : kind == FOLD_OR  ? words[1] | value->integer
			   : kind == FOLD_MIN ? MIN(words[1], value->integer)
					      : MAX(words[1], value->integer);
	} else if (fold->keeps != KEEPS_COUNT) {
		exact_add((uint64_t *)words + 1, value, weight);
		if (fold->keeps == KEEPS_MOMENTS)
			exact_add_square((uint64_t *)words + 1 + exact_sum_words(value->type), value, weight);
	}
	words[0] += count * weight;
}

static bool begin_value(struct folds *folds, size_t which, const struct entry *group)
{
	key_begin(folds->op);
	return key_add_bytes(folds->op, (const uint8_t *)&(fold_number){ (fold_number)which }, sizeof(fold_number)) &&
	       key_add_bytes(folds->op, zset_key(folds->groups, group), group->key_size);
}

static struct entry *enter_value(struct folds *folds, const struct entry *group, int64_t weight)
{
	struct entry *entry = key_enter(folds->op, folds->values, weight);

	if (entry)
		entry->words[VALUE_GROUP_SIZE] = group->key_size;
	return entry;
}

static struct value value_of(const struct folds *folds, const struct entry *entry)
{
	struct value value;

	tuple_get(zset_key(folds->values, entry) + sizeof(fold_number) + entry->words[VALUE_GROUP_SIZE], &value);
	return value;
}

/* Positive if the value is a better answer than the entry's. */
static int advantage(const struct folds *folds, const struct group_fold *fold, const struct value *value,
		     const struct entry *entry)
{
	struct value held = value_of(folds, entry);
	int order = value_compare(value, &held);

	return fold->call->aggregate->fold == FOLD_MIN ? -order : order;
}

static struct entry *extreme_of(const struct folds *folds, const struct group_fold *fold, link_t root, bool best)
{
	size_t side = (fold->call->aggregate->fold == FOLD_MIN) == best ? TREE_LEFT : TREE_RIGHT;
	struct entry *entry = zset_at(folds->values, root);

	while (entry && entry->words[side])
		entry = zset_at(folds->values, (link_t)entry->words[side]);
	return entry;
}

static link_t reweigh(struct folds *folds, link_t root, struct entry *entry, int64_t weight)
{
	int64_t old = entry->words[0];

	zset_weigh(folds->values, entry, weight);
	return tree_update(folds->values, root, entry, old);
}

static bool take_into_tree(struct folds *folds, size_t which, struct entry *group, const struct value *value,
			   int64_t count, int64_t weight)
{
	const struct group_fold *fold = &folds->items[which];
	int64_t *words = group->words + fold->offset;
	bool prunes = fold->only_best || fold->in_turn;
	struct entry *held = prunes ? extreme_of(folds, fold, (link_t)words[1], weight < 0) : NULL;

	words[0] += count * weight;
	if (prunes && weight < 0) { /* unless it is the best, it was left out when a better one came */
		if (held && !advantage(folds, fold, value, held))
			words[1] = reweigh(folds, (link_t)words[1], held, held->words[0] + weight);
		return true;
	}
	for (; held && advantage(folds, fold, value, held) > 0; held = extreme_of(folds, fold, (link_t)words[1], false))
		words[1] = reweigh(folds, (link_t)words[1], held, 0);
	if (held && fold->only_best)
		return true;

	struct entry *entry = begin_value(folds, which, group) && key_add_value(folds->op, value)
				      ? enter_value(folds, group, weight)
				      : NULL;

	if (entry)
		words[1] = tree_update(folds->values, (link_t)words[1], entry, entry->words[0] - weight);
	return entry;
}

/* Only a value's first row, and the leaving of its last, reach the fold. */
static bool take_distinct(struct folds *folds, size_t which, struct entry *group, const struct feed *feed,
			  const struct value *row, int64_t weight)
{
	const struct group_fold *fold = &folds->items[which];
	bool null = false;

	if (!begin_value(folds, which, group) || !key_add_exprs(folds->op, &feed->values, row, &null))
		return false;

	struct entry *entry = null ? NULL : enter_value(folds, group, weight);

	if (entry && (!entry->words[0] || entry->words[0] == weight)) {
		struct value value = value_of(folds, entry);

		take_number(fold, group->words + fold->offset, &value, 1, entry->words[0] ? 1 : -1);
	}
	return entry || null;
}

bool folds_feed(struct folds *folds, size_t which, struct entry *group, const struct feed *feed,
		const struct value *row, int64_t weight)
{
	const struct group_fold *fold = &folds->items[which];
	struct evaluation *evaluation = op_over(folds->op, row);
	int64_t count = 1;

	if (!expr_test(feed->filter, evaluation))
		return true;
	if (fold->call->distinct)
		return take_distinct(folds, which, group, feed, row, weight);

	struct value computed;
	const struct value *value = expr_locate(feed->values.items[0], evaluation, &computed);

	if (value->type == TYPE_NULL)
		return true;
	if (feed->count) { /* a join may have multiplied the row's weight */
		count = expr_evaluate(feed->count, evaluation).integer;
		weight /= expr_evaluate(feed->rows, evaluation).integer;
	}
	if (fold->keeps == KEEPS_TREE)
		return take_into_tree(folds, which, group, value, count, weight);
	take_number(fold, group->words + fold->offset, value, count, weight);
	return true;
}

static int64_t or_of(const struct folds *folds, link_t root)
{
	const struct entry *entry = zset_at(folds->values, root);

	if (!entry)
		return 0;
	return value_of(folds, entry).integer | or_of(folds, (link_t)entry->words[TREE_LEFT]) |
	       or_of(folds, (link_t)entry->words[TREE_RIGHT]);
}

/* The fraction was typed in decimal, and the FLOAT nearest to it may lie just above: 0.07 of 100 is rank 7. */
static int64_t nearest_rank(double fraction, int64_t count)
{
	int64_t rank = (int64_t)ceill(fraction * (long double)count * (1 - 0x1p-52L));

	return MIN(MAX(rank, 1), count);
}

static struct value read_tree(const struct folds *folds, const struct expr *call, link_t root)
{
	enum fold_kind kind = call->aggregate->fold;
	int64_t total = tree_total(folds->values, root);

	if (kind == FOLD_OR)
		return value_integer(TYPE_INT, or_of(folds, root));

	int64_t rank = kind == FOLD_MIN ? 1 : kind == FOLD_MAX ? total : nearest_rank(call->args[2]->value.real, total);

	return value_of(folds, tree_select(folds->values, root, rank - 1));
}

void folds_read(const struct folds *folds, size_t which, const struct entry *group, const struct expr *call,
		struct folded *folded)
{
	const struct group_fold *fold = &folds->items[which];
	const int64_t *words = group->words + fold->offset;
	const uint64_t *sum = (const uint64_t *)words + 1;
	enum type type = fold->call->args[0]->type;

	*folded = (struct folded){ words[0], .watched = folded->watched };
	if (!words[0])
		return;
	if (fold->keeps == KEEPS_SUM)
		memcpy(&folded->sum, words + 1, sizeof folded->sum);
	else if (fold->keeps == KEEPS_REAL_SUM)
		folded->value = value_real(exact_sum(sum, type));
	else if (fold->keeps == KEEPS_MOMENTS && words[0] > 1)
		folded->value = value_real(exact_deviation(sum, sum + exact_sum_words(type), type, words[0]));
	else if (fold->keeps == KEEPS_INTEGER)
		folded->value = value_integer(call->type, words[1]);
	else if (fold->keeps == KEEPS_TREE)
		folded->value = read_tree(folds, call, (link_t)words[1]);
}

bool folds_are_empty(const struct folds *folds, const struct entry *group)
{
	for (size_t i = 0; i < folds->count; i++)
		if (group->words[folds->items[i].offset])
			return false;
	return true;
}

void folds_move(const struct folds *folds, struct entry *from, struct entry *to)
{
	for (const struct group_fold *fold = folds->items; fold < folds->items + folds->count; fold++) {
		int64_t *given = from->words + fold->offset, *words = to->words + fold->offset;
		size_t count = words_of(fold->keeps, fold->call->args[0]->type);
		size_t sum = fold->keeps == KEEPS_MOMENTS ? exact_sum_words(fold->call->args[0]->type) : count;

		if (fold->keeps == KEEPS_INTEGER && fold_merges(fold) && given[0]) {
			take_number(fold, words, &(struct value){ .integer = given[1] }, given[0], 1);
		} else if (fold_merges(fold) && given[0]) {
			words[0] += given[0];
			exact_merge((uint64_t *)words + 1, (uint64_t *)given + 1, sum);
			exact_merge((uint64_t *)words + 1 + sum, (uint64_t *)given + 1 + sum, count - sum);
		}
		memset(given, 0, (1 + count) * sizeof *given);
	}
}

static struct entry *group_of(const struct folds *folds, const struct entry *value)
{
	return hash_table_find(&folds->groups->hash_table, zset_key(folds->values, value) + sizeof(fold_number),
			       (size_t)value->words[VALUE_GROUP_SIZE]);
}

bool folds_sweep(struct folds *folds)
{
	if (!zset_sweep(folds->groups, op_error(folds->op)))
		return false;
	hash_table_for_each(&folds->values->hash_table, entry) if (entry->words[0] && !group_of(folds, entry))
		zset_weigh(folds->values, entry, 0);
	if (!zset_sweep(folds->values, op_error(folds->op)))
		return false;
	folds_relink(folds);
	return true;
}

void folds_relink(struct folds *folds)
{
	hash_table_for_each(&folds->groups->hash_table, group) for (size_t i = 0; i < folds->count;
								    i++) if (folds->items[i].keeps == KEEPS_TREE)
		group->words[folds->items[i].offset + 1] = 0;
	hash_table_for_each(&folds->values->hash_table, entry)
	{
		fold_number which;

		memcpy(&which, zset_key(folds->values, entry), sizeof which);
		if (!entry->words[0] || folds->items[which].keeps != KEEPS_TREE)
			continue;

		int64_t *root = &group_of(folds, entry)->words[folds->items[which].offset + 1];

		*root = tree_update(folds->values, (link_t)*root, entry, 0);
	}
}
