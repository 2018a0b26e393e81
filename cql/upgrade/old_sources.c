/* The sources whose rows version 1 merged: what those rows held, and how they get into today's operators. */
#include <math.h>

#include "cql/plan/circuit/build.h"
#include "cql/upgrade/conversion.h"

/* What an old row gives to a fold: one of its totals, or else these. */
struct old_feed {
	size_t total;
	struct exprs values;
	const struct expr *filter;
};

/* A group input of the grouping, over the values of an old row. */
struct old_group_input {
	const struct expr *filter;
	struct exprs keys;
	struct old_feed *fold_inputs;
	bool weighs;
};

static struct old_source *add_source(struct conversion *conversion, struct op *op)
{
	struct old_source *source = arena_new(&conversion->arena, struct old_source, 1);
	bool scans = op->node->kind == NODE_SCAN;

	*source = (struct old_source){ .op = op, .first_scan = scans ? op->node->source : 0, .scan_count = scans };
	arena_append(&conversion->arena, conversion->sources, conversion->source_count, source);
	return source;
}

void old_source_of_packets(struct conversion *conversion, struct op *scan)
{
	add_source(conversion, scan);
}

/* Leaves were numbered in the order of their scans. */
size_t old_source_part(const struct conversion *conversion, const struct old_source *source)
{
	size_t part = PART_FIRST_LEAF;

	for (size_t i = 0; i < conversion->source_count; i++)
		part += conversion->sources[i]->scan_count && conversion->sources[i]->first_scan < source->first_scan;
	return part;
}

/* Any fold counts its values. */
size_t old_total_find(const struct exprs *totals, enum fold_kind kind, const struct expr *call)
{
	size_t found = NO_COLUMN;

	kind = kind == FOLD_COUNT_VARIANCE ? FOLD_COUNT : kind == FOLD_SUM_VARIANCE ? FOLD_SUM : kind;
	for (size_t i = 0; i < totals->count; i++) {
		const struct expr *total = totals->items[i];

		if (total->distinct || !expr_equal(total->args[0], call->args[0]) ||
		    !expr_equal(total->args[1], call->args[1]))
			continue;
		if (total->aggregate->fold == kind)
			return i;
		found = kind == FOLD_COUNT ? i : found;
	}
	return found;
}

static size_t total_for(struct conversion *conversion, const struct old_source *source, const struct expr *call)
{
	size_t total = old_total_find(&source->totals, call->aggregate->fold, call);

	conversion_check(conversion, total != NO_COLUMN);
	return total;
}

/* Every total came after a count of its values. */
static void add_total(struct conversion *conversion, struct old_source *source, const struct expr *call)
{
	exprs_intern(&conversion->compiler, &source->totals, merged_count(&conversion->compiler, call));
	exprs_intern(&conversion->compiler, &source->totals, merged_value(&conversion->compiler, call));
}

/* Turns an expression over today's row into one over the old values, to which it adds what it reads. */
static const struct expr *over_values(struct conversion *conversion, struct old_source *source, const struct expr *expr)
{
	struct compiler *compiler = &conversion->compiler;

	if (!expr || !expr_holds(expr, EXPR_INPUT))
		return expr;
	if (expr->kind == EXPR_INPUT)
		return expr_input(
			compiler,
			exprs_intern(compiler, &source->values, source->op->node->row.items[expr->input.index]), expr);

	struct expr copy = *expr;

	copy.args = arena_new(compiler->arena, const struct expr *, expr->count);
	for (size_t i = 0; i < expr->count; i++)
		copy.args[i] = over_values(conversion, source, expr->args[i]);
	return expr_make(compiler, copy);
}

static bool is_merged(const struct expr *call)
{
	return call->sources && aggregate_is_simple(call);
}

static struct old_feed find_feed(struct conversion *conversion, struct old_source *source,
				 const struct fold_input *fold_input, const struct expr *call)
{
	struct old_feed old = { .total = NO_COLUMN };

	if (!fold_input->values.count)
		return old;
	if (is_merged(call) || aggregate_is_variance(call)) {
		old.total = total_for(conversion, source, call);
		return old;
	}
	for (size_t i = 0; i < fold_input->values.count; i++) {
		exprs_add(&conversion->compiler, &old.values,
			  over_values(conversion, source, fold_input->values.items[i]));
		if (!i)
			old.filter = over_values(conversion, source, fold_input->filter);
	}
	return old;
}

/* Version 1 merged every simple aggregate of a lone source, and so had only the values that the rest needed. They came
 * in this order. */
static void find_group_inputs(struct conversion *conversion, struct old_source *source, size_t side)
{
	struct compiler *compiler = &conversion->compiler;
	const struct grouping *grouping = &source->grouping->node->grouping;
	const struct exprs *folds = &counterpart_of(conversion, source->grouping)->folds;
	const struct exprs *keys = &counterpart_of(conversion, source->grouping)->keys;
	const struct group_input *group_inputs = grouping->group_inputs;
	bool destination =
		source->scan_count && conversion->scheduler->circuit->passes[source->first_scan].end == END_DESTINATION;

	while (group_inputs->input != side)
		group_inputs++;
	while (group_inputs + source->group_input_count < grouping->group_inputs + grouping->group_input_count &&
	       group_inputs[source->group_input_count].input == side)
		source->group_input_count++;
	source->group_inputs = arena_new(compiler->arena, struct old_group_input, source->group_input_count);
	for (size_t i = 0; keys->count > grouping->key_count && i < keys->count; i++)
		exprs_intern(compiler, &source->values, keys->items[i]);
	for (size_t i = 0; i < source->group_input_count; i++)
		for (size_t key = 0; key < group_inputs[i].keys.count; key++)
			exprs_add(compiler, &source->group_inputs[i].keys,
				  over_values(conversion, source, group_inputs[i].keys.items[key]));
	for (size_t i = 0; i < source->group_input_count; i++)
		source->group_inputs[i].filter = over_values(conversion, source, group_inputs[i].filter);
	for (size_t i = 0; i < source->group_input_count; i++) {
		struct old_feed *fold_inputs = arena_new(compiler->arena, struct old_feed, grouping->folds.count);

		source->group_inputs[i].weighs = group_inputs[i].counts_rows;
		source->group_inputs[i].fold_inputs = fold_inputs;
		for (size_t fold = 0; group_inputs[i].counts_rows && fold < folds->count; fold++)
			if (is_merged(folds->items[fold]))
				add_total(conversion, source,
					  expr_at_end(compiler, folds->items[fold], destination || i));
		for (size_t fold = 0; fold < grouping->folds.count; fold++)
			fold_inputs[fold] =
				find_feed(conversion, source, &group_inputs[i].fold_inputs[fold],
					  expr_at_end(compiler, grouping->folds.items[fold], destination || i));
	}
}

/* The nearest grouping above an operator, within its SELECT; or NULL. */
static const struct op *grouping_above(const struct op *op)
{
	while (op->parent && op->node->kind != NODE_STREAM && !is_grouping(op->node))
		op = op->parent;
	return is_grouping(op->node) ? op : NULL;
}

/* For rows that meet others before they are grouped. The MIN or MAX of an address was a total, and now the address is
 * a value. Where nothing else needed it, that total can stand in for it. The signature tells only types apart, so that
 * is done for at most one total. */
static void find_joined_row(struct conversion *conversion, struct old_source *source, size_t value_count,
			    const struct expr **stand_ins)
{
	const struct op *groups = grouping_above(source->op);
	const struct exprs *row = &source->op->node->row,
			   *folds = groups ? &counterpart_of(conversion, groups)->folds : NULL;
	struct exprs values = { .items = row->items, .count = value_count };
	struct exprs totals = { .items = row->items + value_count, .count = row->count - value_count };
	size_t extremes = 0, alike = 0, address = NO_COLUMN;
	bool absent = false;

	for (size_t i = 0; source->scan_count && folds && i < folds->count; i++) {
		const struct expr *call = folds->items[i];
		size_t value = exprs_find(&values, call->args[0]);

		if (!is_merged(call))
			continue;
		if (exprs_find(&totals, merged_value(&conversion->compiler, call)) < totals.count) {
			add_total(conversion, source, call);
		} else if (value < value_count && type_is_wide(call->type) && expr_is_true(call->args[1])) {
			extremes++;
			if (!conversion_guess(conversion, 2))
				continue;
			/* Where rows leave, the group's values have the weights of totals, not of rows. */
			conversion_check(conversion, groups->node->grouping.append_only);
			add_total(conversion, source, call);
			address = value;
			absent = conversion_guess(conversion, 2);
			stand_ins[value] = absent ? call : NULL;
		}
	}
	for (size_t i = 1; i < totals.count; i++)
		add_total(conversion, source, totals.items[i]);
	for (size_t i = 0; i < value_count; i++) {
		alike += address != NO_COLUMN && values.items[i]->type == values.items[address]->type;
		if (!stand_ins[i])
			exprs_add(&conversion->compiler, &source->values, values.items[i]);
	}
	conversion_check(conversion, address == NO_COLUMN || (extremes == 1 && (absent || alike == 1)));
}

struct old_source *old_source_of_rows(struct conversion *conversion, struct op *op, struct old_row *old)
{
	struct compiler *compiler = &conversion->compiler;
	struct old_source *source = add_source(conversion, op);
	const struct exprs *row = &op->node->row;
	struct op *below = op;
	const struct expr **stand_ins = arena_new(compiler->arena, const struct expr *, row->count);
	size_t values = 0;

	while (values < row->count && row->items[values]->kind != EXPR_AGGREGATE)
		values++;
	source->direct = values == row->count;
	exprs_add(compiler, &source->totals,
		  source->direct ? aggregate_call(compiler, (struct span){ 0 }, aggregate_named("COUNT"), NULL, NULL)
				 : row->items[values]);
	while (below->parent->node->grouping.partial || is_source_window(below->parent->node))
		below = below->parent;
	if (is_grouping(below->parent->node)) {
		source->grouping = below->parent;
		find_group_inputs(conversion, source, below->side);
	} else {
		find_joined_row(conversion, source, values, stand_ins);
	}
	*old = (struct old_row){ .columns = exprs_copy(compiler, &source->values),
				 .places = arena_new(compiler->arena, size_t, row->count) };
	for (size_t i = 0; i < source->totals.count; i++)
		exprs_add(compiler, &old->columns, source->totals.items[i]);
	for (size_t i = 0; i < row->count; i++) {
		size_t place = i < values ? exprs_find(&source->values, row->items[i])
					  : source->values.count + total_for(conversion, source, row->items[i]);

		old->places[i] = i < values && place == source->values.count ? NO_COLUMN : place;
		if (stand_ins[i])
			old->places[i] = source->values.count + total_for(conversion, source, stand_ins[i]);
		source->direct |= old->places[i] == NO_COLUMN;
	}
	/* A total is no longer passed on if it is made of values that are. */
	for (size_t i = 1; source->grouping && i < source->totals.count; i++)
		source->direct |=
			old_total_find(&(struct exprs){ .items = row->items + values, .count = row->count - values },
				       source->totals.items[i]->aggregate->fold, source->totals.items[i]) == NO_COLUMN;
	conversion_check(conversion, source->grouping || !source->direct);
	if (source->scan_count)
		source->leaf = old_leaf_new(conversion, source);
	return source;
}

/* Adds the folds behind an expression over a group's row. */
static void add_folds(struct conversion *conversion, struct old_source *source, const struct expr *expr)
{
	const struct grouping *grouping = &source->grouping->node->grouping;

	if (expr && expr->kind == EXPR_INPUT && expr->input.index >= grouping->key_count)
		exprs_intern(&conversion->compiler, &source->totals,
			     merged_value(&conversion->compiler,
					  grouping->measures[expr->input.index - grouping->key_count].call));
	for (size_t i = 0; expr && i < expr->count; i++)
		add_folds(conversion, source, expr->args[i]);
}

void old_source_of_select(struct conversion *conversion, struct op *top, struct op *outputs, size_t width)
{
	struct compiler *compiler = &conversion->compiler;
	struct op *groups = op_input(outputs, 0), *scan = groups;
	const struct grouping *grouping = &groups->node->grouping;
	const struct orders *orders = &outputs->parent->node->orders;

	while (scan->node->input_count)
		scan = op_input(scan, 0);

	struct old_source *source = add_source(conversion, scan);
	struct old_group_input *group_input = arena_new(compiler->arena, struct old_group_input, 1);

	source->scan_count = groups->node->input_count;
	source->grouping = groups;
	source->direct = true;
	for (size_t i = 0; i < grouping->key_count; i++)
		exprs_add(compiler, &group_input->keys,
			  expr_input(compiler, exprs_intern(compiler, &source->values, groups->node->row.items[i]),
				     groups->node->row.items[i]));
	for (size_t i = 0; i < width; i++)
		add_folds(conversion, source, outputs->node->exprs.items[i]);
	add_folds(conversion, source, outputs->node->filter);
	/* A subquery was ordered only for its LIMIT. */
	for (size_t i = 0; top != outputs && i < orders->count; i++)
		add_folds(conversion, source, outputs->node->exprs.items[orders->items[i].expr->input.index]);
	group_input->weighs = true;
	group_input->fold_inputs = arena_new(compiler->arena, struct old_feed, grouping->folds.count);
	for (size_t i = 0; i < grouping->folds.count; i++)
		group_input->fold_inputs[i].total = total_for(conversion, source, grouping->folds.items[i]);
	source->group_inputs = group_input;
	source->group_input_count = 1;
	source->leaf = old_leaf_new(conversion, source);
}

static void feed_fold(struct conversion *conversion, struct group_table *table, struct entry *group, size_t fold,
		      const struct old_feed *fold_input, int64_t weight)
{
	struct evaluation *evaluation = op_evaluation(&table->op, conversion->old_values);
	struct value *values = conversion->new_values + table->op.node->grouping.key_count;

	if (!fold_input->values.count || !expr_test(fold_input->filter, evaluation))
		return;
	for (size_t i = 0; i < fold_input->values.count; i++)
		values[i] = expr_evaluate(fold_input->values.items[i], evaluation);
	group_add_values(conversion, table, group, fold, fold_input->values.count, 1, weight);
}

/* Merges `old_values` and `totals`, `times` over, into the groups. `other` is the key of a row that has none, or 0. */
static void merge(struct conversion *conversion, const struct old_source *source, int64_t weight, int64_t times,
		  uint8_t other)
{
	struct op *op = source->grouping;

	assert(op);

	struct group_table *table = group_table_of(op);
	struct row_keys *keys = &op->scheduler->keys;
	struct error *error = conversion->compiler.error;
	int64_t clock = op->scheduler->clock;
	struct zset *groups = op->node->kind == NODE_SLIDING_AGGREGATE
				      ? pane_enter(&op->panes, clock - clock % op->node->window.pane, error)
				      : &op->zsets[GROUPS];

	conversion_check(conversion, groups);
	for (const struct old_group_input *group_input = source->group_inputs;
	     group_input < source->group_inputs + source->group_input_count; group_input++) {
		struct evaluation *evaluation = op_evaluation(op, conversion->old_values);

		if (other ? !group_input->weighs : !expr_test(group_input->filter, evaluation))
			continue;
		for (size_t i = 0; !other && i < group_input->keys.count; i++)
			conversion->new_values[i] = expr_evaluate(group_input->keys.items[i], evaluation);
		conversion_check(
			conversion,
			row_keys_encode_values(keys, (struct hash_table_key){ .bytes = &other, .size = other != 0 },
					       conversion->new_values, other ? 0 : group_input->keys.count, error));

		struct entry *group = hash_table_enter(&groups->table, keys->keys->bytes, keys->keys->size, error);

		conversion_check(conversion, group && (!table->before_change || table->before_change(table, group)));
		if (other && table->layout.flags)
			group->words[table->layout.flags] |= GROUP_FROZEN;
		group->words[0] += group_input->weighs ? weight : 0;
		for (size_t fold = 0; fold < table->layout.count; fold++) {
			const struct old_feed *fold_input = &group_input->fold_inputs[fold];

			if (other && table->folds[fold].values)
				continue;
			if (fold_input->total != NO_COLUMN)
				group_add_total(conversion, table, group, fold, &conversion->totals[fold_input->total],
						times);
			else if (!other)
				feed_fold(conversion, table, group, fold, fold_input, weight);
		}
		conversion_check(conversion, !evaluation->failed);
	}
}

void old_source_merge_row(struct conversion *conversion, const struct old_source *source, int64_t weight)
{
	const struct value *values = conversion->old_values + source->values.count;

	for (size_t i = 0; i < source->totals.count; i++)
		conversion->totals[i] = (struct old_total){
			.count = values[old_total_find(&source->totals, FOLD_COUNT, source->totals.items[i])].integer,
			.value = values[i],
			.sum = values[i].integer,
			.variance = NAN
		};
	merge(conversion, source, weight, weight / MAX(values->integer, 1), 0);
}

/* Passes on the row that `old_values` and `totals` make, as one of the scheduler's present. */
static void pass_on(struct conversion *conversion, const struct old_source *source, int64_t weight)
{
	if (source->direct) {
		merge(conversion, source, weight, 1, 0);
		return;
	}
	for (size_t i = 0; i < source->totals.count; i++) {
		const struct expr *call = source->totals.items[i];
		const struct old_total *total = &conversion->totals[i];
		struct value *value = &conversion->old_values[source->values.count + i];

		*value = call->aggregate->fold == FOLD_COUNT ? value_integer(TYPE_INT, total->count) : total->value;
		if (call->aggregate->fold == FOLD_SUM && total->count && call->type != TYPE_FLOAT)
			*value = value_integer(call->type, (int64_t)total->sum);
	}
	conversion_convert_row(conversion, source->op);
	if (source->leaf)
		conversion_give(conversion, source->op, conversion->scheduler->clock, weight);
	else
		conversion_send(conversion, source->op, weight);
}

/* `base` is a pane's start, or OLD_PIECE_TOTAL. */
static void convert_pane(struct conversion *conversion, const struct old_source *source, int64_t base)
{
	struct scheduler *scheduler = conversion->scheduler;
	const struct node *grouping = source->grouping ? source->grouping->node : NULL;
	const struct hash_table *groups = old_leaf_read(conversion, source, base);
	int64_t now = scheduler->now, start = base == OLD_PIECE_TOTAL ? now : base,
		end = start + source->op->node->window.pane;
	bool tumbles = grouping && grouping->kind == NODE_AGGREGATE && grouping->inputs[0]->snapshot;
	bool early = tumbles && start >= schedule_next(&grouping->schedule, now);

	/* Only the scan can hold rows until their window begins. */
	if ((source->direct && early) || (grouping && counterpart_of(conversion, source->grouping)->restarts)) {
		conversion_mark(conversion, start, end, QUALITY_SHORT);
		return;
	}
	/* A total takes them at once, so it has no answer for the ticks before. */
	if (source->direct && !scheduler->circuit->needs_time && start > now)
		scheduler->now = start;
	scheduler->clock = start;
	hash_table_for_each(groups, group) {
		uint8_t first = group->key_size ? *hash_table_key(groups, group) : 0;

		if (!group->words[0])
			continue;
		old_leaf_read_group(conversion, source, groups, group);
		if (first < TUPLE_UNUSED) {
			pass_on(conversion, source, group->words[0]);
			continue;
		}
		for (size_t i = 0; i < source->scan_count; i++)
			coverage_add(&scheduler->coverages[1 + source->first_scan + i],
				     (struct gap){ .from = base == OLD_PIECE_TOTAL ? 0 : start,
						   .to = end,
						   .quality = QUALITY_PARTIAL });
		if (grouping && grouping->inputs[0]->kind != NODE_WINDOW && !early)
			merge(conversion, source, group->words[0], 1, first);
	}
	scheduler->clock = scheduler->now;
}

void old_source_convert(struct conversion *conversion, const struct old_source *source)
{
	if (source->leaf) {
		if (old_string(conversion->old, OLD_PIECE_TOTAL + (int64_t)old_source_part(conversion, source), 0)
			    .bytes)
			convert_pane(conversion, source, OLD_PIECE_TOTAL);
		for_each_old_pane(conversion->old, old_source_part(conversion, source), start)
			convert_pane(conversion, source, start);
	}
	if (!source->merger || (source->grouping && counterpart_of(conversion, source->grouping)->restarts))
		return;

	const struct hash_table *groups = old_groups_read(conversion, source->merger);

	hash_table_for_each(groups, group) {
		int64_t weight = old_group_totals(conversion, source->merger, group);

		tuple_get_row(hash_table_key(groups, group), conversion->old_values, source->values.count);
		if (weight)
			pass_on(conversion, source, weight);
	}
}
