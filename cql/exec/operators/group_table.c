#include "cql/exec/operators/group_table.h"

#include <sys/param.h>

#include "cql/exec/operators/group_values.h"
#include "cql/exec/state/few_keys.h"
#include "cql/exec/state/sorter.h"
#include "cql/exec/unit_weights.h"

enum { STATES_AT_ONCE = 8 };       /* divides BATCH_ROWS; a loop of fixed length becomes vector stores */
enum { FIRST_RANKED_BATCH = 128 }; /* few groups are sent before the bar is known */

struct group_feed {
	struct batch_expr *exprs; /* its values, and then any `count` and `rows` */
	size_t count;
	struct vector *columns; /* the groups' keys, and then the results */
};

struct grouped_input {
	struct batch_filter filter;
	struct batch_expr *key_exprs;
	struct vector *keys;
	struct vector *distinct_keys; /* of the rows in hand, if those are few */
	size_t many_keys;             /* for so many more tries it is taken that they are not */
	struct group_feed *fold_inputs;
};

void group_table_describe(const struct node *node, const struct describer *to)
{
	size_t keys = node->grouping.key_count, shown = keys;

	while (shown < node->row.count && !(shown - keys < node->grouping.measure_count &&
					    aggregate_is_variance(node->grouping.measures[shown - keys].call)))
		shown++;
	to->text(to, "%s", node->grouping.partial ? "merge each pane" : keys ? "group" : "group all rows");
	to->exprs(to, " by ", node->row.items, keys);
	to->exprs(to, ", for ", node->row.items + keys, shown - keys);
	to->text(to, "%s", node->grouping.fill ? ", filling in absent groups" : "");
	to->text(to, "%s", node->grouping.sorted ? ", sorted by the group keys" : "");
}

static struct group_feed start_feed(struct batch_shape shape, const struct fold_input *fold_input, size_t key_count)
{
	struct group_feed made = { .exprs = arena_new(shape.arena, struct batch_expr, fold_input->values.count + 2) };

	for (; made.count < fold_input->values.count; made.count++)
		made.exprs[made.count] =
			batch_expr_new(shape, fold_input->values.items[made.count], fold_input->filter);
	if (fold_input->rows) {
		made.exprs[made.count++] =
			batch_expr_new(shape, fold_input->count ? fold_input->count : fold_input->rows, NULL);
		made.exprs[made.count++] = batch_expr_new(shape, fold_input->rows, NULL);
	}
	made.columns = arena_new(shape.arena, struct vector, key_count + made.count);
	return made;
}

/* Whether the scan below computes some totals from its keys. */
static bool totals_need_keys(const struct op *op, const struct node *node)
{
	while (node->input_count)
		node = node->inputs[0];
	for (size_t i = 0; node->kind == NODE_SCAN && i < op->scheduler->plan->scans[node->source].fold_count; i++)
		if (op->scheduler->plan->scans[node->source].sources[i].argument)
			return true;
	return false;
}

/* A keyless row has its weight, and the totals that were made before its keys were lost. */
static bool needs_keys(const struct op *op, size_t fold)
{
	const struct grouping *grouping = &op->node->grouping;
	const struct group_input *last = &grouping->group_inputs[grouping->group_input_count - 1];
	const struct fold_input *fold_input = &grouping->group_inputs->fold_inputs[fold];

	if (last->other)
		return !last->fold_inputs[fold].values.count;
	if (fold_input->rows)
		return fold_input->values.count == SPREAD_PARTS || totals_need_keys(op, op->node);
	return !fold_input->values.count || fold_input->filter || grouping->folds.items[fold]->distinct ||
	       fold_input->values.items[0]->kind != EXPR_CONSTANT;
}

void group_table_start(struct group_table *table, struct arena *arena, size_t own_zsets, bool flags)
{
	struct op *op = &table->op;
	const struct grouping *grouping = &op->node->grouping;
	size_t fold_count = grouping->folds.count;

	table->layout = state_lay_out(arena, grouping, flags);
	table->folds = arena_new(arena, struct group_fold, fold_count);
	table->group_inputs = arena_new(arena, struct grouped_input, grouping->group_input_count);
	table->nothing = arena_new(arena, int64_t, 2 * table->layout.word_count);
	table->other = arena_new(arena, int64_t, 2 * table->layout.word_count);
	table->always = !grouping->key_count && !grouping->partial &&
			(op->scheduler->live || !grouping->traits.range || grouping->counts_empty);
	op_make_output(op, arena);
	op_make_zsets(op, arena, own_zsets + fold_count);
	op->zsets[GROUPS].table.word_count = table->layout.word_count;
	op->zset_count = own_zsets;
	table->most_at_once = BATCH_ROWS;
	table->counts = (struct value_counts){ .slots = &op->derived.entries,
					       .budget = op->scheduler->budget,
					       .seed = op->scheduler->seed,
					       .only_gains = grouping->append_only };
	for (size_t i = 0; i < fold_count; i++) {
		op->zset_count += group_values_start(table, i, &op->zsets[op->zset_count]);
		table->folds[i].from_keys = needs_keys(op, i);
		if (table->folds[i].values && !table->folds[i].numbers)
			table->most_at_once = HASH_TABLE_BATCH;
	}
	for (size_t i = 0; i < grouping->measure_count; i++)
		table->has_rates |= grouping->measures[i].call->aggregate->argument == ARGUMENT_NONE;
	for (size_t i = 0; i < grouping->group_input_count; i++) {
		const struct group_input *group_input = &grouping->group_inputs[i];
		struct batch_shape shape = op_shape(op, arena, group_input->input);

		table->group_inputs[i] =
			(struct grouped_input){ .filter = batch_filter_new(shape, group_input->filter,
									   &op->node->inputs[group_input->input]->row,
									   NULL),
						.key_exprs = batch_exprs_new(shape, &group_input->keys),
						.keys = arena_new(arena, struct vector, group_input->keys.count),
						.fold_inputs = arena_new(arena, struct group_feed, fold_count) };
		table->group_inputs[i].distinct_keys = arena_new(arena, struct vector, group_input->keys.count);
		for (size_t key = 0; key < group_input->keys.count; key++)
			table->group_inputs[i].distinct_keys[key] =
				vector_new(arena, group_input->keys.items[key]->type, HASH_TABLE_BATCH);
		for (size_t fold = 0; fold < fold_count; fold++)
			table->group_inputs[i].fold_inputs[fold] =
				start_feed(shape, &group_input->fold_inputs[fold], group_input->keys.count);
	}
}

int64_t *group_table_enter_special(struct group_table *table, struct zset *groups, uint8_t key, size_t size)
{
	struct entry *group = hash_table_enter(&groups->table, &key, size, op_error(&table->op));

	if (group && size && table->layout.flags)
		group->words[table->layout.flags] |= GROUP_FROZEN;
	return group ? group->words : NULL;
}

/* Finds the groups of some keys from `first` on. Returns how many, or 0 on error. */
static size_t enter_keys(struct group_table *table, struct zset *groups, const struct vector *columns, size_t width,
			 size_t first, size_t end, int64_t **states)
{
	static const uint8_t evicted[] = { KEY_EVICTED };
	struct row_keys *keys = &table->op.scheduler->keys;

	if (!row_keys_encode(keys, columns, width, first, end, op_error(&table->op)))
		return 0;
	for (size_t i = 0; table->refuses && i < keys->count; i++)
		if (table->refuses(table, keys->keys[i]))
			keys->keys[i] = (struct hash_table_key){ .bytes = evicted, .size = sizeof evicted };
	hash_table_hash_all(&groups->table, keys->keys, keys->count);
	return hash_table_enter_all(&groups->table, keys->keys, keys->count, states, op_error(&table->op)) ? keys->count
													   : 0;
}

/* The same, but each distinct key is looked up once. */
static size_t enter_few_keys(struct group_table *table, struct zset *groups, struct grouped_input *input, size_t width,
			     size_t first, size_t end, int64_t **states)
{
	enum { ROWS_PER_KEY = 4, RETRY_AFTER = 256 }; /* with fewer rows it does not pay */
	int64_t *found[HASH_TABLE_BATCH];
	struct few_keys few;
	size_t count = few_keys_find(&few, input->keys, width, first, end);

	if (count < ROWS_PER_KEY * few.count && first + count < end)
		input->many_keys = RETRY_AFTER;
	for (size_t i = 0; i < width; i++)
		vector_gather(&input->distinct_keys[i], &input->keys[i], few.rows, few.count);

	size_t entered = enter_keys(table, groups, input->distinct_keys, width, 0, few.count, found);

	if (entered < few.count)
		count = few.rows[entered] - first;
	for (size_t i = 0; i < count; i++)
		states[i] = found[few.codes[i]];
	return count;
}

/* The same for the rows of a group input. */
static size_t enter_groups(struct group_table *table, struct zset *groups, size_t which, const struct row_batch *rows,
			   size_t first, int64_t **states)
{
	const struct group_input *group_input = &table->op.node->grouping.group_inputs[which];
	struct grouped_input *input = &table->group_inputs[which];
	size_t count = MIN(rows->count - first, table->most_at_once), width = group_input->keys.count;
	bool keyless = group_input->other || rows->keyless;

	if (keyless || !width) {
		int64_t *state = group_table_enter_special(table, groups, KEY_LOST, keyless);

		for (size_t i = 0; i < count; i += STATES_AT_ONCE)
			for (size_t j = 0; j < STATES_AT_ONCE; j++)
				states[i + j] = state;
		return state ? count : 0;
	}
	if (count > HASH_TABLE_BATCH && !input->many_keys)
		return enter_few_keys(table, groups, input, width, first, first + count, states);
	input->many_keys -= input->many_keys != 0;
	return enter_keys(table, groups, input->keys, width, first, rows->count, states);
}

static bool is_fed(const struct group_table *table, const struct group_input *group_input, size_t fold, bool keyless)
{
	return group_input->fold_inputs[fold].values.count &&
	       !(keyless && (table->folds[fold].from_keys || table->folds[fold].values));
}

/* A partial aggregate counts as often as its weight holds its rows: more than once after a join, or in a sample. */
static bool add_to_folds(struct group_table *table, size_t which, const struct row_batch *rows,
			 struct accumulator_rows some)
{
	const struct group_input *group_input = &table->op.node->grouping.group_inputs[which];
	const int64_t *weights = rows->weights + some.first, *divided_by = NULL;
	int64_t times[BATCH_ROWS];

	for (size_t fold = 0; fold < table->layout.count; fold++) {
		const struct fold_input *fold_input = &group_input->fold_inputs[fold];
		const struct vector *columns = table->group_inputs[which].fold_inputs[fold].columns;
		const struct accumulator *accumulator = &table->layout.accumulators[fold];
		const struct vector *counts = columns + group_input->keys.count + fold_input->values.count;

		some.values = columns + group_input->keys.count;
		if (!is_fed(table, group_input, fold, rows->keyless) || some.values->type == TYPE_NULL ||
		    (accumulator->kind == ACCUMULATOR_COUNT && !accumulator->count))
			continue;
		if (fold_input->rows && divided_by != counts[1].integers + some.first) {
			divided_by = counts[1].integers + some.first;
			for (size_t i = 0; i < some.count; i++)
				times[i] =
					weights[i] == divided_by[i] || !divided_by[i] ? 1 : weights[i] / divided_by[i];
		}
		some.counts = fold_input->rows ? counts : NULL;
		some.times = fold_input->rows ? times : weights;
		if (!table->folds[fold].values)
			accumulator_add(accumulator, some);
		else if (!group_values_add(table, fold, columns, group_input->keys.count + fold_input->values.count,
					   some))
			return false;
	}
	return true;
}

static bool evaluate_group_input(struct group_table *table, size_t which, const struct row_batch *rows)
{
	struct op *op = &table->op;
	const struct grouping *grouping = &op->node->grouping;
	const struct group_input *group_input = &grouping->group_inputs[which];
	struct grouped_input *own = &table->group_inputs[which];

	if (!rows->keyless &&
	    !batch_exprs_evaluate(own->key_exprs, group_input->keys.count, rows, op_evaluation(op, NULL), own->keys))
		return false;
	for (size_t fold = 0; fold < table->layout.count; fold++) {
		const struct group_feed *fold_input = &own->fold_inputs[fold];
		struct vector *values = fold_input->columns + group_input->keys.count;

		if (!is_fed(table, group_input, fold, rows->keyless))
			continue;
		memcpy(fold_input->columns, own->keys, group_input->keys.count * sizeof *own->keys);
		if (!batch_exprs_evaluate(fold_input->exprs, fold_input->count, rows, op_evaluation(op, NULL), values))
			return false;
		if (!grouping->tracks_max || group_input->fold_inputs[fold].rows ||
		    grouping->folds.items[fold]->aggregate->fold != FOLD_SUM)
			continue; /* of a partial aggregate, whatever made it knows */
		op_gauge_column(op, values, rows->count);
	}
	return true;
}

/* Tells of the groups that are about to change, and adds the rows' weights to them. */
static bool weigh_groups(struct group_table *table, bool counts_rows, const int64_t *weights,
			 struct accumulator_rows *some)
{
	int64_t *const *states = some->states;
	size_t count = some->one_state ? 1 : some->count, flags = table->layout.flags;
	int64_t unit = unit_of_weights(weights), weight = unit * (int64_t)some->count;
	bool overflows = false;

	for (size_t i = 0; table->before_change && i < count; i++)
		if (!(states[i][flags] & table->noted_flag) && !table->before_change(table, entry_of_words(states[i])))
			return false;
	if (some->one_state) {
		for (size_t i = 0; !unit && i < some->count; i++)
			if (__builtin_add_overflow(weight, weights[i], &weight))
				return weight_overflow(op_error(&table->op));
		some->weight = weight;
		weights = &some->weight;
	}
	for (size_t i = 0; counts_rows && i < count; i++)
		overflows |= __builtin_add_overflow(states[i][0], weights[i], &states[i][0]);
	return !overflows || weight_overflow(op_error(&table->op));
}

static bool add_group_input(struct group_table *table, struct zset *groups, size_t which, const struct row_batch *rows)
{
	const struct group_input *group_input = &table->op.node->grouping.group_inputs[which];
	int64_t *states[BATCH_ROWS];
	struct accumulator_rows some = { .states = states,
					 .one_state = group_input->other || rows->keyless || !group_input->keys.count };

	if (rows->keyless && (group_input->filter || !group_input->counts_rows))
		return true;
	rows = batch_filter_apply(&table->group_inputs[which].filter, rows, op_evaluation(&table->op, NULL));
	if (!rows || !evaluate_group_input(table, which, rows))
		return false;
	for (; some.first < rows->count; some.first += some.count) {
		some.count = enter_groups(table, groups, which, rows, some.first, states);
		if (!some.count || !weigh_groups(table, group_input->counts_rows, rows->weights + some.first, &some) ||
		    !add_to_folds(table, which, rows, some))
			return false;
	}
	return true;
}

bool group_table_add(struct group_table *table, struct zset *groups, size_t side, const struct row_batch *rows)
{
	const struct grouping *grouping = &table->op.node->grouping;

	for (size_t i = 0; i < grouping->group_input_count; i++)
		if (grouping->group_inputs[i].input == side && !add_group_input(table, groups, i, rows))
			return false;
	return group_values_sweep(table, false);
}

int64_t group_table_watched(const struct group_table *table)
{
	const struct traits *traits = &table->op.node->grouping.traits;
	const struct scheduler *scheduler = table->op.scheduler;
	const struct coverage *coverage = scheduler->coverages;
	int64_t end = scheduler->circuit->timed ? scheduler->now
		      : scheduler->provisional  ? scheduler->until
						: INT64_MAX;

	if (!table->has_rates)
		return 0;
	if (traits->range)
		return coverage_of_window(coverage, end - traits->range, end).watched;
	if (traits->since)
		return coverage_of_window(coverage, traits->since, traits->until ? MIN(end, traits->until) : end)
			       .watched -
		       coverage->past_unwatched;
	return coverage_until(coverage, end).watched;
}

/* No rows are a zero, unless nothing was watched. */
bool group_table_has_zero(const struct group_table *table)
{
	const struct scheduler *scheduler = table->op.scheduler;

	return table->always && (!scheduler->plan->reads_history || scheduler->circuit->timed ||
				 coverage_until(scheduler->coverages, INT64_MAX).watched > 0);
}

/* `group` is the state's entry, or NULL if it has no values. FILL's group of no rows has sums of zero. */
static struct value read_measure(struct group_table *table, const struct measure *measure, const int64_t *state,
				 const struct entry *group)
{
	const struct accumulator *accumulator = &table->layout.accumulators[measure->fold];
	const struct expr *call = measure->call;
	struct folded folded = { .watched = table->op.marks[WATCHED] };

	if (table->op.node->grouping.fill && !state[0] && call->aggregate == aggregate_of_fold(FOLD_SUM))
		return value_integer(call->type, 0);
	accumulator_read(accumulator, state, table->older ? state + table->older : NULL, &folded);
	if (accumulator->kind == ACCUMULATOR_TREE && group && folded.count)
		folded.value = group_values_read(table, measure->fold, group, call);
	return call->aggregate->finish(call, &folded, &table->op.scheduler->evaluation);
}

void group_table_read(struct group_table *table, const struct entry *group)
{
	const struct grouping *grouping = &table->op.node->grouping;

	for (size_t i = 0; i < grouping->measure_count; i++)
		table->op.row[grouping->key_count + i] =
			read_measure(table, &grouping->measures[i], group ? group->words : table->nothing, group);
}

/* A COUNT or an INT's SUM is its accumulator as it stands, unless it is NULL or overflows. */
static void read_column(struct group_table *table, size_t which, const struct entry *const *groups, size_t count)
{
	const struct grouping *grouping = &table->op.node->grouping;
	const struct measure *measure = &grouping->measures[which];
	const struct accumulator accumulator = table->layout.accumulators[measure->fold];
	const struct vector to = table->op.out.columns[grouping->key_count + which];
	bool plain = to.type == TYPE_INT && accumulator.kind <= ACCUMULATOR_SUM &&
		     measure->call->aggregate ==
			     aggregate_of_fold(accumulator.kind == ACCUMULATOR_SUM ? FOLD_SUM : FOLD_COUNT);

	for (size_t i = 0; i < count; i++) {
		to.nulls[i] = false;
		if (plain && accumulator_peek(&accumulator, groups[i]->words, &to.integers[i]))
			continue;

		struct value value = read_measure(table, measure, groups[i]->words, groups[i]);

		vector_set(&to, i, &value);
	}
}

void group_table_set_bar(struct op *op, size_t measure, struct value bar, bool descending)
{
	struct group_table *table = group_table_of(op);
	const struct measure *ranked = &op->node->grouping.measures[measure];
	const struct accumulator *accumulator = &table->layout.accumulators[ranked->fold];
	bool serves = (accumulator->kind == ACCUMULATOR_COUNT) ==
		      (ranked->call->aggregate->fold == FOLD_COUNT); /* a sum's count does not */

	table->bar.measure = bar.type == TYPE_INT && serves ? accumulator : NULL;
	table->bar.value = bar.integer;
	table->bar.descending = descending;
}

/* The cursor is a group's offset or, if the groups are sorted, its rank. */
static const struct entry *group_at_cursor(const struct op *op)
{
	enum { AHEAD = 16 };
	const struct zset *zset = &op->zsets[GROUPS];
	const struct sorted *order = (const struct sorted *)op->derived.index.bytes;
	size_t at = op->cursor.offset;

	if (!op->node->grouping.sorted)
		return hash_table_at(&zset->table, at);
	if (at + AHEAD < zset->table.count)
		__builtin_prefetch(zset_at(zset, order[at + AHEAD].link));
	return at < zset->table.count ? zset_at(zset, order[at].link) : NULL;
}

static const struct entry *next_group(struct op *op, const struct entry *group)
{
	hash_table_read_ahead(group);
	op->cursor.offset +=
		op->node->grouping.sorted ? 1 : hash_table_entry_size(&op->zsets[GROUPS].table, group->key_size);
	return group_at_cursor(op);
}

static bool sort_groups(struct op *op)
{
	const struct zset *zset = &op->zsets[GROUPS];
	struct buffer *order = &op->derived.index;
	size_t needed = zset->table.count * SORTER_ENTRY_COST;

	if (needed > order->capacity && !buffer_grow(order, needed, op->scheduler->budget, op_error(op)))
		return false;
	sorter_sort(zset, hash_table_at(&zset->table, 0), zset->table.count, (struct sorted *)order->bytes);
	op->scheduler->work += 4 * zset->table.count;
	return true;
}

static bool send_more(struct op *op)
{
	struct group_table *table = group_table_of(op);
	const struct grouping *grouping = &op->node->grouping;
	const struct zset *zset = &op->zsets[GROUPS];
	const struct entry *group = group_at_cursor(op), *groups[BATCH_ROWS];
	const uint8_t *tuples[BATCH_ROWS];
	size_t capacity = budget_batch_rows(op->scheduler->budget, op->scheduler->capacity);
	size_t most = MIN(capacity, table->sent ? BATCH_ROWS : (size_t)FIRST_RANKED_BATCH), count = 0, seen = 0;
	int64_t measure;

	for (; group && count < most && seen < 16 * BATCH_ROWS; group = next_group(op, group), seen++) {
		if (table->bar.measure && accumulator_peek(table->bar.measure, group->words, &measure) &&
		    (table->bar.descending ? measure < table->bar.value : measure > table->bar.value))
			continue;
		groups[count] = group;
		tuples[count] = zset_key(zset, group);
		op->out.weights[count] = grouping->partial ? group->words[0] : 1;
		count += group->words[0] && !zset_is_keyless(zset, group);
	}
	op->out.count = count;
	table->sent += count;
	op->scheduler->work += seen / 4;
	row_keys_decode(tuples, count, op->out.columns, grouping->key_count, 0);
	for (size_t i = 0; i < grouping->measure_count; i++)
		read_column(table, i, groups, count);
	if (!group && !table->sent && group_table_has_zero(table)) {
		group_table_read(table, NULL);
		row_batch_add(&op->out, op->row, 1);
	}
	return op_send(op, &op->out, group ? send_more : op->cursor.then);
}

bool group_table_send(struct group_table *table, op_step *then)
{
	struct op *op = &table->op;

	op->marks[WATCHED] = group_table_watched(table);
	op->cursor.offset = table->sent = 0;
	op->cursor.then = then;
	group_table_take_other(table);
	if (table->other[0])
		op_lose(op, op_tick_in_hand(op));
	return (!op->node->grouping.sorted || sort_groups(op)) && send_more(op);
}

void group_table_take_other(struct group_table *table)
{
	static const uint8_t keys[] = { KEY_EVICTED, KEY_LOST };
	const struct state_layout *layout = &table->layout;

	memset(table->other, 0, 8 * layout->word_count);
	for (size_t i = 0; i < LENGTH(keys); i++) {
		struct entry *group = hash_table_find(&table->op.zsets[GROUPS].table, &keys[i], 1);
		bool present = group && group->words[0];

		if (keys[i] == KEY_LOST)
			table->other_lost = present;
		if (!present)
			continue;
		states_merge(layout, &table->other, &(int64_t *){ group->words }, 1);
		states_merge_extremes(layout, &table->other, &(int64_t *){ group->words + table->older }, 1);
	}
}

bool group_table_other_row(struct op *op)
{
	struct group_table *table = group_table_of(op);
	const struct grouping *grouping = &op->node->grouping;

	memset(op->row, 0, op->node->row.count * sizeof *op->row);
	for (size_t i = 0; table->other[0] && i < grouping->measure_count; i++) {
		const struct group_fold *fold = &table->folds[grouping->measures[i].fold];

		if (!fold->values && !(table->other_lost && fold->from_keys))
			op->row[grouping->key_count + i] =
				read_measure(table, &grouping->measures[i], table->other, NULL);
	}
	return table->other[0];
}

bool group_table_sums_fit(const struct op *op, struct error *error)
{
	const struct grouping *grouping = &op->node->grouping;
	struct evaluation evaluation = { .error = error };

	for (size_t i = 0; i < grouping->measure_count; i++) {
		const struct measure *measure = &grouping->measures[i];

		if (measure->call->aggregate != aggregate_of_fold(FOLD_SUM))
			continue;
		zset_for_each(&op->zsets[GROUPS], group) {
			struct folded folded = { 0 };

			accumulator_read(&group_table_of(op)->layout.accumulators[measure->fold], group->words, NULL,
					 &folded);
			measure->call->aggregate->finish(measure->call, &folded, &evaluation);
		}
	}
	return !evaluation.failed;
}
