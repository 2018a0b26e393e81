#include "cql/exec/operators/group_values.h"

#include <math.h>
#include <sys/param.h>

#include "cql/exec/operators/group_numbers.h"
#include "cql/exec/state/treap.h"

static const struct node *below_maps(const struct node *node)
{
	while (node->kind == NODE_MAP && node->input_count == 1)
		node = node->inputs[0];
	return node;
}

/* A live window of time that is short of memory takes rows back out of turn. */
static bool is_queue(const struct node *node, bool live)
{
	node = below_maps(node);
	return (node->kind == NODE_WINDOW && !live) || (node->kind == NODE_ROWS && !node->exprs.count);
}

/* Whether each group gets the fold's rows from one queue. */
static bool is_fed_in_turn(const struct node *node, size_t fold, bool live)
{
	const struct node *queues[2] = { 0 }; /* of the groups, and of `other` */

	for (const struct group_input *group_input = node->grouping.group_inputs;
	     group_input < node->grouping.group_inputs + node->grouping.group_input_count; group_input++) {
		const struct node *input = node->inputs[group_input->input];

		if (!group_input->fold_inputs[fold].values.count)
			continue;
		if (!is_queue(input, live) || (queues[group_input->other] && queues[group_input->other] != input))
			return false;
		queues[group_input->other] = input;
	}
	return true;
}

/* Whether a value is there for few answers. Each of those goes through all the values that have only been counted. */
static bool is_seldom_read(const struct node *node)
{
	enum { MOST_ANSWERS = 64 };
	bool seldom = true;

	if (node->grouping.append_only)
		return node->kind == NODE_AGGREGATE;
	for (size_t i = 0; i < node->input_count; i++) {
		const struct node *input = below_maps(node->inputs[i]);

		seldom &= input->kind == NODE_WINDOW && input->window.range / input->window.slide <= MOST_ANSWERS;
	}
	return seldom && node->kind == NODE_GROUP;
}

bool group_values_start(struct group_table *table, size_t fold, struct zset *values)
{
	const struct node *node = table->op.node;
	const struct expr *call = node->grouping.folds.items[fold];
	bool extreme = call->aggregate->fold == FOLD_MIN || call->aggregate->fold == FOLD_MAX;
	bool treap = table->layout.accumulators[fold].kind == ACCUMULATOR_TREE;

	if (!treap && !call->distinct)
		return false;

	bool counted = call->aggregate->fold == FOLD_RANKS && !type_is_wide(call->type) &&
		       table->op.scheduler->budget->spill && is_seldom_read(node);

	values->table.word_count = treap && !counted ? TREAP_WORDS : 1;
	values->table.listed = counted;
	table->folds[fold].counted = counted;
	table->folds[fold].values = values;
	table->folds[fold].only_best = extreme && node->grouping.append_only;
	table->folds[fold].in_turn = extreme && is_fed_in_turn(node, fold, table->op.scheduler->live);
	if (!counted)
		group_numbers_start(table, fold);
	return true;
}

static bool is_treap(const struct group_table *table, size_t fold)
{
	return table->layout.accumulators[fold].kind == ACCUMULATOR_TREE;
}

/* Positive if the key's value is a better answer than the entry's. Both are of one group. */
static int advantage(const struct zset *values, bool least, struct hash_table_key key, const struct entry *entry)
{
	int order = tuple_compare(key.bytes, key.size, zset_key(values, entry), entry->key_size);

	return least ? -order : order;
}

static struct entry *outermost(const struct zset *values, int64_t root, bool leftmost)
{
	struct entry *entry = zset_at(values, (link_t)root);

	while (entry && entry->words[leftmost ? TREAP_LEFT : TREAP_RIGHT])
		entry = zset_at(values, (link_t)entry->words[leftmost ? TREAP_LEFT : TREAP_RIGHT]);
	return entry;
}

static void reweigh(struct zset *values, int64_t *root, struct entry *entry, int64_t weight)
{
	int64_t before = entry->words[0];

	zset_weigh(values, entry, MAX(weight, 0));
	*root = treap_update(values, (link_t)*root, entry, before);
}

static bool add_to_treap(struct group_table *table, size_t which, int64_t *root, struct hash_table_key key,
			 int64_t weight)
{
	const struct group_fold *fold = &table->folds[which];
	struct zset *values = fold->values;
	bool least = table->op.node->grouping.folds.items[which]->aggregate->fold == FOLD_MIN;
	bool prunes = fold->only_best || fold->in_turn;
	struct entry *held = prunes ? outermost(values, *root, least == (weight < 0)) : NULL;

	if (prunes && weight < 0) { /* unless it is the best, it was left out when a better one came */
		if (held && !advantage(values, least, key, held))
			reweigh(values, root, held, held->words[0] + weight);
		return true;
	}
	for (; held && advantage(values, least, key, held) > 0; held = outermost(values, *root, !least))
		reweigh(values, root, held, 0);
	if (held && fold->only_best)
		return true;

	struct entry *entry = zset_add(values, key.bytes, key.size, 0, op_error(&table->op));

	if (entry)
		reweigh(values, root, entry, entry->words[0] + weight);
	return entry;
}

/* Only a value's first row, and the leaving of its last, reach the accumulator. */
static bool add_distinct(struct group_table *table, size_t fold, struct hash_table_key *keys, const size_t *places,
			 size_t count, struct accumulator_rows rows)
{
	struct zset *values = table->folds[fold].values;
	int64_t *words[HASH_TABLE_BATCH], changes[HASH_TABLE_BATCH] = { 0 };

	if (!zset_enter_all(values, keys, count, words, op_error(&table->op)))
		return false;
	for (size_t i = 0; i < count; i++) {
		int64_t before = *words[i], after = before + rows.times[places[i]];

		zset_weigh(values, entry_of_words(words[i]), after);
		changes[places[i]] = !before - !after;
	}
	rows.times = changes;
	rows.one_state = false;
	accumulator_add(&table->layout.accumulators[fold], rows);
	return true;
}

static struct value value_of_number(enum type type, int64_t number)
{
	return value_integer(type, ordered_bits(type, number));
}

static bool add_counted(struct group_table *table, size_t fold, struct accumulator_rows rows)
{
	const struct accumulator accumulator = table->layout.accumulators[fold];
	const struct vector from = vector_from(*rows.values, rows.first);
	struct counted_value values[HASH_TABLE_BATCH];
	int64_t *tables[HASH_TABLE_BATCH];
	size_t count = 0, flags = table->layout.flags;

	for (size_t i = 0; i < rows.count; i++) {
		int64_t *state = rows.states[i];

		if (from.nulls[i] || !rows.times[i] || state[flags] & GROUP_FROZEN)
			continue;
		if (accumulator.count)
			state[accumulator.count] += rows.times[i];
		tables[count] = state + accumulator.offset;
		values[count++] = (struct counted_value){ .value = ordered_bits(from.type, from.integers[i]),
							  .count = rows.times[i] };
	}
	return value_counts_add(&table->counts, tables, values, count, op_error(&table->op));
}

bool group_values_add(struct group_table *table, size_t fold, const struct vector *columns, size_t width,
		      struct accumulator_rows rows)
{
	const struct accumulator *accumulator = &table->layout.accumulators[fold];
	struct row_keys *keys = &table->op.scheduler->more_keys;

	if (table->folds[fold].counted)
		return add_counted(table, fold, rows);
	if (table->folds[fold].numbers) {
		if (rows.states[0][table->layout.flags] & GROUP_FROZEN) /* `other`, which has a batch to itself */
			return true;
		accumulator_count(accumulator, rows);
		return group_numbers_add(table, fold, rows);
	}
	while (rows.count) {
		struct accumulator_rows some = rows;
		size_t places[HASH_TABLE_BATCH], count = 0;

		if (!row_keys_encode(keys, columns, width, rows.first, rows.first + rows.count, op_error(&table->op)))
			return false;
		some.count = keys->count;
		for (size_t i = 0; i < some.count; i++) {
			bool skipped = rows.states[i][table->layout.flags] & GROUP_FROZEN;

			for (size_t column = table->op.node->grouping.key_count; column < width; column++)
				skipped |= columns[column].nulls[rows.first + i];
			keys->keys[count] = keys->keys[i];
			places[count] = i;
			count += !skipped;
		}
		if (!is_treap(table, fold) && !add_distinct(table, fold, keys->keys, places, count, some))
			return false;
		for (size_t i = 0; is_treap(table, fold) && i < count; i++) {
			int64_t *state = rows.states[places[i]], times = rows.times[places[i]];

			if (accumulator->count)
				state[accumulator->count] +=
					times * (rows.counts ? rows.counts->integers[rows.first + places[i]] : 1);
			if (!add_to_treap(table, fold, &state[accumulator->offset], keys->keys[i], times))
				return false;
		}
		rows.first += some.count;
		rows.count -= some.count;
		rows.states += some.count;
		rows.times += some.count;
	}
	return true;
}

static struct value value_of(const struct zset *values, const struct entry *group, const struct entry *entry)
{
	struct value value;

	tuple_get(zset_key(values, entry) + group->key_size, &value);
	return value;
}

static int64_t or_of(const struct zset *values, const struct entry *group, int64_t root)
{
	const struct entry *entry = zset_at(values, (link_t)root);

	if (!entry)
		return 0;
	return value_of(values, group, entry).integer | or_of(values, group, entry->words[TREAP_LEFT]) |
	       or_of(values, group, entry->words[TREAP_RIGHT]);
}

/* The fraction was typed in decimal, and the FLOAT nearest to it may lie just above: 0.07 of 100 is rank 7. */
static int64_t nearest_rank(double fraction, int64_t count)
{
	int64_t rank = (int64_t)ceill(fraction * (long double)count * (1 - 0x1p-52L));

	return MIN(MAX(rank, 1), count);
}

static struct value read_counted(const struct group_table *table, size_t fold, const struct entry *group,
				 const struct expr *call)
{
	const struct accumulator *accumulator = &table->layout.accumulators[fold];
	int64_t counts = group->words[accumulator->offset];
	int64_t rank = nearest_rank(call->args[2]->value.real, group->words[accumulator->count]);

	return counts ? value_of_number(call->type, value_counts_select(&table->counts, counts, rank))
		      : (struct value){ 0 };
}

int64_t group_values_rank(const struct expr *call, int64_t total)
{
	enum fold_kind kind = call->aggregate->fold;

	return kind == FOLD_MIN ? 1 : kind == FOLD_MAX ? total : nearest_rank(call->args[2]->value.real, total);
}

struct value group_values_read(const struct group_table *table, size_t fold, const struct entry *group,
			       const struct expr *call)
{
	if (table->folds[fold].counted)
		return read_counted(table, fold, group, call);
	if (table->folds[fold].numbers)
		return group_numbers_read(table, fold, group, call);

	const struct zset *values = table->folds[fold].values;
	link_t root = (link_t)group->words[table->layout.accumulators[fold].offset];
	int64_t total = treap_total(values, root);

	if (!total)
		return (struct value){ 0 };
	if (call->aggregate->fold == FOLD_OR)
		return value_integer(TYPE_INT, or_of(values, group, root));
	return value_of(values, group, treap_select(values, root, group_values_rank(call, total) - 1));
}

/* Whether some measure of the fold reads a value that lies after so many of the group's `total`, and up to `through`.
 */
static bool is_read(const struct grouping *grouping, size_t fold, int64_t before, int64_t through, int64_t total)
{
	for (size_t i = 0; i < grouping->measure_count; i++) {
		const struct measure *measure = &grouping->measures[i];

		if (measure->fold != fold)
			continue;
		if (measure->call->aggregate->fold != FOLD_RANKS)
			return true; /* the treap of an extreme keeps only the best */

		int64_t rank = nearest_rank(measure->call->args[2]->value.real, total);

		if (before < rank && rank <= through)
			return true;
	}
	return through == total;
}

static bool has_next_value(const struct sorted_runs *runs, const struct zset *groups, const struct entry *group)
{
	return runs->entry && runs->entry->key_size > group->key_size &&
	       !memcmp(runs_key(runs).bytes, zset_key(groups, group), group->key_size);
}

static bool load_value(struct group_table *table, size_t fold, struct entry *group, struct hash_table_key key,
		       int64_t weight)
{
	int64_t *word = &group->words[table->layout.accumulators[fold].offset];
	struct value value;

	if (!table->folds[fold].counted)
		return add_to_treap(table, fold, word, key, weight);
	tuple_get(key.bytes + group->key_size, &value);
	return value_counts_add(
		&table->counts, &word,
		&(struct counted_value){ .value = ordered_bits(value.type, value.integer), .count = weight }, 1,
		op_error(&table->op));
}

/* A value that is left out gives its weight to the next that is kept, so that every rank stays. */
static bool load_treap(struct group_table *table, size_t fold, struct sorted_runs *runs, struct entry *group)
{
	const struct accumulator *accumulator = &table->layout.accumulators[fold];

	for (int64_t through = 0, kept = 0; has_next_value(runs, &table->op.zsets[GROUPS], group);) {
		through += runs->entry->words[0];
		if (runs->entry->words[0] && is_read(&table->op.node->grouping, fold, through - runs->entry->words[0],
						     through, group->words[accumulator->count])) {
			if (!load_value(table, fold, group, runs_key(runs), through - kept))
				return false;
			kept = through;
		}
		if (!runs_next(runs, op_error(&table->op)))
			return false;
	}
	return true;
}

static bool load_distinct(struct group_table *table, size_t fold, struct sorted_runs *runs, struct entry *group)
{
	const struct accumulator *accumulator = &table->layout.accumulators[fold];
	struct row_keys *last = &table->op.scheduler->more_keys;
	struct value value;
	struct vector values = { .type = accumulator->kind == ACCUMULATOR_COUNT ? TYPE_BOOL : accumulator->type,
				 .nulls = &(bool){ false },
				 .integers = &value.integer };

	group->words[accumulator->count] = 0;
	memset(group->words + accumulator->offset, 0, accumulator->words * sizeof *group->words);
	for (last->keys->size = 0; has_next_value(runs, &table->op.zsets[GROUPS], group);) {
		struct hash_table_key key = runs_key(runs);

		if (key.size != last->keys->size || memcmp(key.bytes, last->keys->bytes, key.size) != 0) {
			tuple_get(key.bytes + group->key_size, &value);
			accumulator_add(accumulator, (struct accumulator_rows){ .states = &(int64_t *){ group->words },
										.count = 1,
										.values = &values,
										.times = &(int64_t){ 1 } });
			if (!row_keys_encode_values(last, key, NULL, 0, op_error(&table->op)))
				return false;
		}
		if (!runs_next(runs, op_error(&table->op)))
			return false;
	}
	return true;
}

bool group_values_load(struct group_table *table, struct entry *group)
{
	for (size_t fold = 0; fold < table->layout.count; fold++) {
		struct sorted_runs *runs =
			table->folds[fold].values ? &table->op.runs[table->folds[fold].values - table->op.zsets] : NULL;

		if (runs && !(is_treap(table, fold) ? load_treap : load_distinct)(table, fold, runs, group))
			return false;
	}
	return true;
}

/* They go by way of the fold's Z-set, a little at a time, as memory is short. */
static bool spill_counted(struct group_table *table, size_t fold, const struct entry *group, int64_t part)
{
	struct op *op = &table->op;
	const struct accumulator *accumulator = &table->layout.accumulators[fold];
	struct hash_table_key prefix = { .bytes = zset_key(&op->zsets[GROUPS], group), .size = group->key_size };
	struct zset *values = table->folds[fold].values;
	struct row_keys *keys = &op->scheduler->more_keys;
	size_t count;
	const struct counted_value *slots = value_counts_slots(&table->counts, part, &count);

	for (size_t i = 0; i < count; i++) {
		struct value value = value_of_number(accumulator->type, slots[i].value);

		if (slots[i].count &&
		    (!row_keys_encode_values(keys, prefix, &value, 1, op_error(op)) ||
		     !zset_add(values, keys->keys->bytes, keys->keys->size, slots[i].count, op_error(op))))
			return false;
		if (values->table.entries.size > op->scheduler->budget->limit / 32 &&
		    !runs_add(&op->runs[values - op->zsets], values, op_error(op)))
			return false;
	}
	return true;
}

bool group_values_spill(struct op *op)
{
	struct group_table *table = group_table_of(op);

	for (size_t fold = 0; fold < table->layout.count; fold++) {
		if (!table->folds[fold].counted)
			continue;
		zset_for_each(&op->zsets[GROUPS], group)
			for (int64_t part = group->words[table->layout.accumulators[fold].offset]; part;
			     part = value_counts_earlier(&table->counts, part))
				if (!spill_counted(table, fold, group, part))
					return false;
		if (!runs_add(&op->runs[table->folds[fold].values - op->zsets], table->folds[fold].values,
			      op_error(op)))
			return false;
	}
	value_counts_clear(&table->counts);
	return true;
}

static size_t treap_size(const struct zset *values, int64_t root)
{
	const struct entry *entry = zset_at(values, (link_t)root);

	return entry ? 1 + treap_size(values, entry->words[TREAP_LEFT]) + treap_size(values, entry->words[TREAP_RIGHT])
		     : 0;
}

size_t group_values_count(const struct group_table *table, const struct entry *group, size_t least)
{
	size_t count = 0;

	for (size_t i = 0; i < table->layout.count; i++) {
		const struct accumulator *accumulator = &table->layout.accumulators[i];
		size_t taken = table->folds[i].values ? (size_t)group->words[accumulator->count] : 0;

		count += taken && taken >= least && is_treap(table, i)
				 ? treap_size(table->folds[i].values, group->words[accumulator->offset])
				 : taken;
	}
	return count;
}

static struct entry *group_of(const struct group_table *table, const struct zset *values, const struct entry *value)
{
	const uint8_t *key = zset_key(values, value);

	return hash_table_find(&table->op.zsets[GROUPS].table, key,
			       (size_t)(tuple_skip(key, table->op.node->grouping.key_count) - key));
}

static void rebuild_treaps(struct group_table *table, size_t fold)
{
	struct zset *values = table->folds[fold].values;
	size_t offset = table->layout.accumulators[fold].offset;

	if (!is_treap(table, fold) || table->folds[fold].numbers)
		return;
	zset_for_each(&table->op.zsets[GROUPS], group)
		group->words[offset] = 0;
	zset_for_each(values, value) {
		struct entry *group = value->words[0] ? group_of(table, values, value) : NULL;

		if (group)
			group->words[offset] = treap_update(values, (link_t)group->words[offset], value, 0);
	}
}

bool group_values_sweep(struct group_table *table, bool all)
{
	for (size_t fold = 0; fold < table->layout.count; fold++) {
		struct zset *values = table->folds[fold].values;

		if (!values ||
		    !(all || (zset_needs_sweep(values) && 4 * values->dead > table->op.zsets[GROUPS].table.count)))
			continue;
		if (table->folds[fold].numbers) {
			if (!group_numbers_sweep(table, fold, all))
				return false;
			continue;
		}
		for (struct entry *value = all ? hash_table_at(&values->table, 0) : NULL; value;
		     value = hash_table_next(&values->table, value)) {
			const struct entry *group = group_of(table, values, value);

			if (!group || group->words[table->layout.flags] & GROUP_FROZEN)
				zset_weigh(values, value, 0);
		}
		if (!zset_sweep(values, op_error(&table->op)))
			return false;
		rebuild_treaps(table, fold);
	}
	return true;
}

bool group_values_rebuild(struct op *op)
{
	for (size_t fold = 0; fold < op->node->grouping.folds.count; fold++)
		rebuild_treaps(group_table_of(op), fold);
	return true;
}
