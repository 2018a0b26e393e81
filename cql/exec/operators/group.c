/* GROUP BY. When a group first changes after a tick, its row as it was is noted; at the next tick that row leaves and
 * the new one comes. So a tick costs what changed.
 *
 * Live, groups that no row ever leaves would grow for ever. When memory runs short the lighter half move to `other`.
 * Those of a table do not: it is whole, or the query fails. */
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/state/folds.h"

enum { GROUPS = GROUP_GROUPS, VALUES = GROUP_VALUES, CHANGED = GROUP_CHANGES }; /* Z-sets */
enum { FLAGS, WEIGHT, GROUP_WORDS };                                            /* a group's words, before its folds' */
enum { ALIVE = 1, NOTED = 2, SHOWN = 4 };                                       /* its flags */
enum { KEY_SIZE = 1, CHANGED_WORDS }; /* a change's key is the group's, and then its old measures if it was shown */
enum { WATCHED, BEGUN };              /* marks */

static const uint8_t other_key[] = { TUPLE_UNUSED };

struct grouper {
	struct op op;
	struct folds folds;
	bool has_rates, evicts;
	bool always; /* it has one group, even of no rows */
	struct value *old;
};

static void start(struct op *op, struct arena *arena)
{
	struct grouper *self = (struct grouper *)op;
	const struct grouping *grouping = &op->node->grouping;

	self->folds = (struct folds){ op, &op->zsets[GROUPS], .values = &op->zsets[VALUES] };
	op_set_up_zset(op, GROUPS, folds_start(&self->folds, arena, GROUP_WORDS), false);
	op_set_up_zset(op, VALUES, VALUE_WORDS, false);
	op_set_up_zset(op, CHANGED, CHANGED_WORDS, true);
	for (size_t i = 0; i < grouping->measure_count; i++)
		self->has_rates |= grouping->measures[i].call->aggregate->argument == ARGUMENT_NONE;
	self->always = !grouping->key_count && !grouping->merges &&
		       (op->scheduler->live || !grouping->traits.range || grouping->counts_empty);
	self->evicts = op->scheduler->live && !op->node->fixed && grouping->only_gains && grouping->key_count &&
		       !grouping->merges;
	self->old = arena_new(arena, struct value, op->node->row.count);
}

static bool is_other(const struct zset *groups, const struct entry *group)
{
	return group->key_size && *zset_key(groups, group) == *other_key;
}

/* Into the operator's row. FILL's group of no rows has sums of zero. */
static void read_measures(struct op *op, const struct entry *group)
{
	const struct grouping *grouping = &op->node->grouping;
	struct folded folded = { .watched = op->marks[WATCHED] };

	for (size_t i = 0; i < grouping->measure_count; i++) {
		const struct expr *call = grouping->measures[i].call;
		struct value *value = &op->row[grouping->key_count + i];

		folds_read(&((struct grouper *)op)->folds, grouping->measures[i].fold, group, call, &folded);
		*value = call->aggregate->finish(call, &folded, &op->scheduler->evaluation);
		if (grouping->fill && !group->words[WEIGHT] && call->aggregate == aggregate_of_fold(FOLD_SUM))
			*value = value_integer(call->type, 0);
	}
}

bool group_sums_fit(struct op *op, struct error *error)
{
	const struct grouping *grouping = &op->node->grouping;
	struct evaluation evaluation = { .error = error };

	for (size_t i = 0; i < grouping->measure_count; i++) {
		const struct measure *measure = &grouping->measures[i];

		if (measure->call->aggregate != aggregate_of_fold(FOLD_SUM))
			continue;
		hash_table_for_each(&op->zsets[GROUPS].hash_table, group)
		{
			struct folded folded = { 0 };

			if (!(group->words[FLAGS] & NOTED))
				continue;
			folds_read(&((struct grouper *)op)->folds, measure->fold, group, measure->call, &folded);
			measure->call->aggregate->finish(measure->call, &folded, &evaluation);
			if (evaluation.failed)
				return false;
		}
	}
	return true;
}

static bool note_change(struct op *op, struct entry *group)
{
	const struct grouping *grouping = &op->node->grouping;
	struct zset *groups = &op->zsets[GROUPS];
	bool shown = group->words[FLAGS] & SHOWN;

	zset_weigh(groups, group, group->words[FLAGS] | ALIVE | NOTED);
	if (shown)
		read_measures(op, group);
	key_begin(op);

	struct entry *change =
		key_add_bytes(op, zset_key(groups, group), group->key_size) &&
				key_add_row(op, op->row + grouping->key_count, shown ? grouping->measure_count : 0)
			? key_enter(op, &op->zsets[CHANGED], 1)
			: NULL;

	if (change)
		change->words[KEY_SIZE] = group->key_size;
	return change;
}

/* The key is in the scratch. */
static inline __attribute__((always_inline)) struct entry *enter_group(struct op *op)
{
	struct zset *groups = &op->zsets[GROUPS];
	bool only = !op->scheduler->key.size && groups->hash_table.count == 1 &&
		    !hash_table_at(&groups->hash_table, 0)->key_size;
	struct entry *group = only ? hash_table_at(&groups->hash_table, 0) : key_enter(op, groups, 0);

	if (!group || (!(group->words[FLAGS] & NOTED) && !note_change(op, group)))
		return NULL;
	zset_touch(groups, group);
	return group;
}

/* Of a sum whose rows were merged below, whatever merged them knows. */
static void gauge(struct op *op, const struct lane *lane, const struct value *row)
{
	const struct exprs *folds = &op->node->grouping.folds;

	for (size_t i = 0; i < folds->count; i++) {
		const struct feed *feed = &lane->feeds[i];

		if (folds->items[i]->aggregate->fold == FOLD_SUM && feed->values.count && !feed->count)
			op_gauge(op, feed->values.items[0], row);
	}
}

static bool push_lane(struct op *op, const struct lane *lane, const struct value *row, int64_t weight)
{
	struct folds *folds = &((struct grouper *)op)->folds;

	if (!expr_test(lane->filter, op_over(op, row)))
		return true;
	key_begin(op);

	bool keyed = lane->other ? key_add_bytes(op, other_key, sizeof other_key)
				 : !lane->keys.count || key_add_exprs(op, &lane->keys, row, NULL);
	struct entry *group = keyed ? enter_group(op) : NULL;

	if (!group)
		return false;
	if (op->node->grouping.gauges && weight > 0)
		gauge(op, lane, row);
	group->words[WEIGHT] += lane->weighs ? weight : 0;
	for (size_t i = 0; i < folds->count; i++) {
		const struct group_fold *fold = &folds->items[i];

		if (fold->summed && row[fold->summed - 1].type != TYPE_NULL)
			fold_sum(group->words + fold->offset, &row[fold->summed - 1], 1, weight);
		else if (lane->feeds[i].values.count && !folds_feed(folds, i, group, &lane->feeds[i], row, weight))
			return false;
	}
	return true;
}

static bool send_merged(struct op *op)
{
	struct zset *groups = &op->zsets[GROUPS];

	hash_table_for_each(&groups->hash_table, group)
	{
		tuple_get_row(zset_key(groups, group), op->row, op->node->grouping.key_count);
		read_measures(op, group);
		if (op->scheduler->evaluation.failed || !op_emit(op, op->row, group->words[WEIGHT]))
			return false;
	}
	for (size_t i = 0; i < OP_ZSETS; i++)
		zset_clear(&op->zsets[i]);
	return true;
}

static bool same_values(const struct value *a, const struct value *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (value_compare(&a[i], &b[i]))
			return false;
	return true;
}

/* No rows are a zero, unless nothing was watched. */
static bool has_zero(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;

	return ((const struct grouper *)op)->always && (!scheduler->plan->reads_history || scheduler->circuit->timed ||
							coverage_until(&scheduler->coverage, INT64_MAX).watched > 0);
}

static bool send_change(struct op *op, const struct entry *change)
{
	struct grouper *self = (struct grouper *)op;
	const struct grouping *grouping = &op->node->grouping;
	struct zset *groups = &op->zsets[GROUPS];
	const uint8_t *key = zset_key(&op->zsets[CHANGED], change);
	struct entry *group = hash_table_find(&groups->hash_table, key, (size_t)change->words[KEY_SIZE]);
	bool was = group->words[FLAGS] & SHOWN;
	bool is = !is_other(groups, group) &&
		  (group->words[WEIGHT] || has_zero(op) || (was && grouping->fill && !self->evicts));

	zset_weigh(groups, group,
		   is                                                              ? ALIVE | SHOWN
		   : group->words[WEIGHT] || !folds_are_empty(&self->folds, group) ? ALIVE
										   : 0);
	if (was)
		tuple_get_row(key, self->old, op->node->row.count);
	if (is) {
		tuple_get_row(key, op->row, grouping->key_count);
		read_measures(op, group);
	}
	if (op->scheduler->evaluation.failed)
		return false;
	if (was && is &&
	    same_values(self->old + grouping->key_count, op->row + grouping->key_count, grouping->measure_count))
		return true;
	return (!was || op_emit(op, self->old, -1)) && (!is || op_emit(op, op->row, 1));
}

static bool send_changes(struct op *op)
{
	hash_table_for_each(&op->zsets[CHANGED].hash_table, change) if (!send_change(op, change)) return false;
	zset_clear(&op->zsets[CHANGED]);
	return true;
}

bool group_evicts(const struct op *op)
{
	return ((const struct grouper *)op)->evicts;
}

bool group_keeps_values(const struct op *op, size_t fold)
{
	return !fold_merges(&((const struct grouper *)op)->folds.items[fold]);
}

/* If every group changed, a tick would hold each about three times more: as a change, as a second row in the operator
 * above, and while that is sorted. The values need room to grow. */
size_t group_headroom(const struct op *op)
{
	const struct hash_table *groups = &op->zsets[GROUPS].hash_table, *values = &op->zsets[VALUES].hash_table;

	if (!group_evicts(op))
		return 0;
	return 3 * (groups->entries.size + groups->count * HASH_TABLE_INDEX_COST) + values->entries.size / 2 +
	       values->count * HASH_TABLE_INDEX_COST;
}

/* Groups that hold little are not the cause. */
static bool is_crowded(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;
	size_t headroom = group_headroom(op);

	return scheduler->budget->used + headroom > scheduler->allowance && headroom > scheduler->allowance / 16;
}

/* The operators above learn of it at once, out of turn, which lets them give their memory back too. */
bool group_evict(struct op *op)
{
	struct folds *folds = &((struct grouper *)op)->folds;
	struct zset *groups = &op->zsets[GROUPS];
	struct evict evict = { 0 };

	hash_table_for_each(&groups->hash_table, group) if (!is_other(groups, group))
		evict_count(&evict, group->words[WEIGHT]);
	if (!evict_decide(&evict))
		return true;
	key_begin(op);

	struct entry *other = key_add_bytes(op, other_key, sizeof other_key) ? enter_group(op) : NULL;

	if (!other)
		return false;
	op->marks[MARK_EVICTED] = true;
	hash_table_for_each(&groups->hash_table, group)
	{
		if (group == other || !evict_takes(&evict, group->words[WEIGHT]))
			continue;
		if (!(group->words[FLAGS] & NOTED) && !note_change(op, group))
			return false;
		folds_move(folds, group, other);
		other->words[WEIGHT] += group->words[WEIGHT];
		group->words[WEIGHT] = 0;
	}
	return send_changes(op) && folds_sweep(folds);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	const struct grouping *grouping = &op->node->grouping;
	struct zset *values = &op->zsets[VALUES];

	if (group_evicts(op) && is_crowded(op) && !group_evict(op))
		return false;
	for (size_t i = 0; i < grouping->lane_count; i++)
		if (grouping->lanes[i].input == side && !push_lane(op, &grouping->lanes[i], row, weight))
			return false;
	if (zset_is_littered(values) && 4 * values->dead > op->zsets[GROUPS].hash_table.count) {
		if (!zset_sweep(values, op_error(op)))
			return false;
		folds_relink(&((struct grouper *)op)->folds);
	}
	return !op->scheduler->evaluation.failed;
}

static int64_t watched_now(const struct op *op)
{
	const struct traits *traits = &op->node->grouping.traits;
	const struct scheduler *scheduler = op->scheduler;
	int64_t end = scheduler->circuit->timed ? scheduler->now : INT64_MAX;

	if (traits->range)
		return coverage_of_window(&scheduler->coverage, end - traits->range, end).watched;
	if (traits->since)
		return coverage_of_window(&scheduler->coverage, traits->since,
					  traits->until ? MIN(end, traits->until) : end)
			       .watched -
		       scheduler->coverage.past_unwatched;
	return coverage_until(&scheduler->coverage, end).watched;
}

/* When the time that rates are over changes, every group does. */
static bool note_time(struct op *op)
{
	struct grouper *self = (struct grouper *)op;
	int64_t watched = self->has_rates ? watched_now(op) : 0;

	key_begin(op);
	if (self->always && !op->marks[BEGUN] && !enter_group(op))
		return false;
	op->marks[BEGUN] = true;
	if (watched == op->marks[WATCHED])
		return true;
	hash_table_for_each(&op->zsets[GROUPS].hash_table,
			    group) if (group->words[FLAGS] == (ALIVE | SHOWN) && !note_change(op, group)) return false;
	op->marks[WATCHED] = watched;
	return true;
}

static bool tick(struct op *op)
{
	if (op->node->grouping.merges)
		return send_merged(op);
	return note_time(op) && send_changes(op) &&
	       (!zset_is_littered(&op->zsets[GROUPS]) || zset_sweep(&op->zsets[GROUPS], op_error(op)));
}

bool group_awaits_only_time(const struct op *op)
{
	return !op->zsets[CHANGED].hash_table.count && (!((const struct grouper *)op)->always || op->marks[BEGUN]);
}

bool group_window_is_full(const struct op *op)
{
	return op->node->grouping.traits.range && op->marks[WATCHED] == op->node->grouping.traits.range;
}

static bool is_due(const struct op *op)
{
	return !group_awaits_only_time(op) ||
	       (((const struct grouper *)op)->has_rates && zset_count(&op->zsets[GROUPS]));
}

static bool relink(struct op *op)
{
	folds_relink(&((struct grouper *)op)->folds);
	return true;
}

bool group_other(struct op *op, const struct value **row)
{
	const struct grouping *grouping = &op->node->grouping;
	const struct entry *group = hash_table_find(&op->zsets[GROUPS].hash_table, other_key, sizeof other_key);

	if (!group || !group->words[WEIGHT])
		return false;
	memset(op->row, 0, grouping->key_count * sizeof *op->row);
	read_measures(op, group);
	for (const struct lane *lane = grouping->lanes; lane < grouping->lanes + grouping->lane_count; lane++)
		for (size_t i = 0; lane->other && i < grouping->measure_count; i++)
			if (!lane->feeds[grouping->measures[i].fold].values.count)
				op->row[grouping->key_count + i] = (struct value){ 0 };
	for (size_t i = 0; op->marks[MARK_EVICTED] && i < grouping->measure_count; i++)
		if (group_keeps_values(op, grouping->measures[i].fold))
			op->row[grouping->key_count + i] = (struct value){ 0 };
	*row = op->row;
	return true;
}

const struct op_type group_op = { sizeof(struct grouper), start, push, NULL, tick, is_due, NULL, relink };
