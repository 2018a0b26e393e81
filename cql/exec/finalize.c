#include "cql/exec/finalize.h"

#include <math.h>
#include <sys/param.h>

/* Without a HAVING, nothing else need be computed for a group that loses on this. */
static const struct state_cell *find_leader(const struct logical *logical, const struct state_layout *layout)
{
	const struct expr *first = logical->orders.count ? logical->orders.items->expr : NULL;

	if (!first || first->kind != EXPR_INPUT || first->type != TYPE_INT ||
	    first->input.index < logical->keys.count || logical->having)
		return NULL;

	const struct measure *measure = &logical->measures[first->input.index - logical->keys.count];
	enum fold_kind kind = logical->folds[measure->fold].kind;

	return kind < FOLD_OR && measure->call->aggregate == aggregate_of_fold(kind) ? &layout->cells[measure->fold]
										     : NULL;
}

void answer_start(struct answer *answer, struct arena *arena, const struct plan *plan, const struct leaf *leaf,
		  const struct state_layout *layout, struct sink *sink, struct budget *budget)
{
	const struct logical *logical = leaf->logical;
	size_t width = logical->keys.count + logical->measure_count;

	*answer = (struct answer){
		logical,
		layout,
		sink,
		.row = arena_new(arena, struct value, width),
		.outputs = arena_new(arena, struct value, logical->outputs.count),
		.ranks = arena_new(arena, bool, width),
		.from_keys = arena_new(arena, bool, logical->fold_count),
		.other = arena_new(arena, int64_t, layout->word_count),
		.nothing = arena_new(arena, int64_t, layout->word_count),
		.sorter = { logical->limit, budget, .careless = plan->circuit && logical->limit < 0 },
		.leader = find_leader(logical, layout),
		.risk = plan->risk,
		.needs_all = !logical->measure_count,
		.plain_quality = logical->sample.one_in > 1 ? QUALITY_ESTIMATED : QUALITY_EXACT,
	};
	for (size_t i = 0; i < logical->fold_count; i++)
		answer->needs_all |= logical->folds[i].kind > FOLD_SUM;
	answer->evaluation.row = answer->row;
	expr_mark_inputs(logical->having, answer->ranks);
	for (size_t i = 0; i < logical->orders.count; i++) {
		expr_mark_inputs(logical->orders.items[i].expr, answer->ranks);
		answer->order_size += expr_tuple_size(logical->orders.items[i].expr);
	}
	for (size_t i = 0; i < logical->keys.count; i++)
		answer->ranks_by_keys |= answer->ranks[i];
	for (size_t i = 0; i < logical->pass_count; i++)
		for (size_t fold = 0; fold < logical->fold_count; fold++)
			answer->from_keys[fold] |= plan->scans[leaf->first_scan + i].sources[fold].argument != NULL;
	answer->bytes = arena_new(arena, uint8_t,
				  answer->order_size + exprs_tuple_size(&logical->keys) +
					  exprs_tuple_size(&logical->outputs) + 2 * sizeof(int64_t));
}

void answer_free(struct answer *answer)
{
	sorter_free(&answer->sorter);
}

/* A LIMIT whose rows take a small part of the allowance makes the answer cost nothing for each group. */
struct group_cost answer_group_cost(const struct answer *answer, size_t allowance)
{
	const struct logical *logical = answer->logical;
	size_t most = sorter_row_cost(answer->order_size + exprs_tuple_size(&logical->keys), sizeof(struct entry *));

	if (sorter_row_limit(logical->limit) < allowance / 32 / most)
		return (struct group_cost){ 0 };
	return (struct group_cost){ sorter_row_cost(answer->order_size, sizeof(struct entry *)), 2 };
}

static void load_keys(struct answer *answer, const uint8_t *key)
{
	for (size_t i = 0; i < answer->logical->keys.count; i++)
		key = tuple_get(key, &answer->row[i]);
}

/* All of them, or only those that are `wanted`. */
static void load_measures(struct answer *answer, const int64_t *state, int64_t watched, const bool *wanted)
{
	const struct logical *logical = answer->logical;
	struct folded folded = { .watched = watched };

	for (size_t i = 0; i < logical->measure_count; i++) {
		const struct measure *measure = &logical->measures[i];
		size_t place = logical->keys.count + i;

		if (wanted && !wanted[place])
			continue;
		state_read(&answer->layout->cells[measure->fold], state, &folded);
		answer->row[place] = measure->call->aggregate->finish(measure->call, &folded, &answer->evaluation);
	}
}

static uint8_t *put_orders(struct answer *answer)
{
	const struct orders *orders = &answer->logical->orders;
	uint8_t *end = answer->bytes;

	for (size_t i = 0; i < orders->count; i++) {
		const struct order *order = &orders->items[i];
		struct value value = expr_evaluate(order->expr, &answer->evaluation);

		end = tuple_put_ordered(end, &value, order->descending, order->nulls_first);
	}
	return end;
}

static bool compute_outputs(struct answer *answer)
{
	for (size_t i = 0; i < answer->logical->outputs.count; i++)
		answer->outputs[i] = expr_evaluate(answer->logical->outputs.items[i], &answer->evaluation);
	return !answer->evaluation.failed;
}

static uint8_t *put_outputs(const struct answer *answer, uint8_t *to)
{
	for (size_t i = 0; i < answer->logical->outputs.count; i++)
		to = tuple_put(to, &answer->outputs[i]);
	return to;
}

static bool print_copies(struct answer *answer, int64_t copies, struct grade grade, struct error *error)
{
	for (; copies > 0; copies--)
		if (!answer->sink->row(answer->sink, answer->outputs, grade, error))
			return false;
	return true;
}

/* How many of `copies` rows the LIMIT still lets through. */
static int64_t within_limit(struct answer *answer, int64_t copies)
{
	if (answer->logical->limit >= 0)
		copies = MIN(copies, answer->logical->limit - answer->printed);
	answer->printed += copies;
	return copies;
}

/* Under a LIMIT most groups lose on their first ORDER BY value alone, which is then worth comparing as a number. */
static const struct value *bar_of(struct answer *answer)
{
	if (answer->bar_at != answer->sorter.prunings)
		answer->bar = tuple_get_ordered(sorter_worst(&answer->sorter)->bytes,
						answer->logical->orders.items->descending);
	answer->bar_at = answer->sorter.prunings;
	return &answer->bar;
}

static bool loses_to_bar(const struct answer *answer, int64_t integer)
{
	return answer->logical->orders.items->descending ? integer < answer->bar.integer
							 : integer > answer->bar.integer;
}

static bool row_is_outranked(struct answer *answer)
{
	const struct order *order = answer->logical->orders.items;

	if (!answer->sorter.worst || !order || order->expr->kind != EXPR_INPUT)
		return false;

	const struct value *value = &answer->row[order->expr->input.index];

	return value->type == TYPE_INT && bar_of(answer)->type == TYPE_INT && loses_to_bar(answer, value->integer);
}

/* The first group from this one on that is `other`, or that its leader does not rule out. */
static struct entry *next_contender(struct answer *answer, const struct panes *panes, struct entry *group)
{
	if (!group || !answer->leader || !answer->sorter.worst || bar_of(answer)->type != TYPE_INT)
		return group;

	const struct hash_table *groups = panes_groups(panes);
	const struct state_cell leader = *answer->leader;
	size_t front = panes_do_slide(panes) ? answer->layout->word_count : 0;
	int64_t integer;

	while (group && !panes_is_other(groups, group) &&
	       state_peek(&leader, group->words, front ? group->words + front : answer->nothing, &integer) &&
	       loses_to_bar(answer, integer))
		group = hash_table_next(groups, group);
	return group;
}

/* Ties go by the key, so that an answer does not depend on the order in which its rows came. */
static bool rank_group(struct answer *answer, const struct entry *group, const uint8_t *key, const int64_t *state,
		       int64_t watched, struct error *error)
{
	if (answer->ranks_by_keys)
		load_keys(answer, key);
	load_measures(answer, state, watched, answer->ranks);
	if (!expr_test(answer->logical->having, &answer->evaluation) || row_is_outranked(answer))
		return true;

	uint8_t *end = mempcpy(put_orders(answer), key, group->key_size);
	size_t size = (size_t)(end - answer->bytes);

	if (!sorter_wants(&answer->sorter, answer->bytes, size))
		return true;
	memcpy(end, &group, sizeof(struct entry *));
	return sorter_add(&answer->sorter, answer->bytes, size, sizeof(struct entry *), error);
}

/* The widest of the relative bounds on a group's counts and sums. An average's count has no variance of its own, and
 * takes the most that it could have. */
static double bound_of(const struct answer *answer, const int64_t *state)
{
	const struct logical *logical = answer->logical;
	struct sample_error sample_error = answer->sample_error;
	double bound = -1;

	for (size_t i = 0; i < logical->measure_count; i++) {
		const struct measure *measure = &logical->measures[i];
		const struct state_cell *cell = &answer->layout->cells[measure->fold];
		bool sums = cell->kind >= STATE_SUM;
		struct folded folded;

		if (!cell->variance)
			continue;
		state_read(cell, state, &folded);

		double count = (double)folded.count;
		double estimate =
			!sums ? count : fabs(cell->kind == STATE_SUM ? (double)folded.sum : folded.value.real);

		if (!estimate)
			return -1;
		/* No value may have been drawn, and the average then stands in for the largest. */
		bound = MAX(bound,
			    sample_error_margin(answer->risk, state_variance(cell, state),
						sums ? MAX(sample_error.sum, sample_error.count * estimate / count)
						     : sample_error.count) /
				    estimate);
		if (measure->call->aggregate->mean)
			bound = MAX(bound, sample_error_margin(answer->risk, (sample_error.count - 1) * count,
							       sample_error.count) /
						   count);
	}
	return bound;
}

static struct grade grade_of(const struct answer *answer, const int64_t *state, enum quality quality, bool whole)
{
	double bound = whole && sample_error_exists(answer->sample_error) && !answer->sample_error.stored
			       ? bound_of(answer, state)
			       : -1;

	return (struct grade){ quality, bound >= 0 && isfinite(bound), bound };
}

static bool print_groups(struct answer *answer, const struct panes *panes, enum quality quality, bool whole,
			 int64_t watched, size_t *rows, struct error *error)
{
	for (size_t i = 0; i < sorter_count(&answer->sorter); i++) {
		const struct sorted *row = sorter_row(&answer->sorter, i);
		const struct entry *group;

		memcpy(&group, row->bytes + row->key_size, sizeof(struct entry *));
		load_keys(answer, row->bytes + row->key_size - group->key_size);
		load_measures(answer, panes_state(panes, group), watched, NULL);
		if (!compute_outputs(answer) ||
		    !print_copies(answer, 1, grade_of(answer, panes_state(panes, group), quality, whole), error))
			return false;
		++*rows;
	}
	return true;
}

static bool holds_measure(const struct expr *expr, size_t key_count)
{
	for (size_t i = 0; i < expr->count; i++)
		if (holds_measure(expr->args[i], key_count))
			return true;
	return expr->kind == EXPR_INPUT && expr->input.index >= key_count;
}

/* Its keys are NULL, and so is any column made from keys alone, such as COALESCE(src_port, 0). */
static bool print_other(struct answer *answer, int64_t watched, bool lost, struct error *error)
{
	const struct logical *logical = answer->logical;

	memset(answer->row, 0, logical->keys.count * sizeof *answer->row);
	load_measures(answer, answer->other, watched, NULL);
	for (size_t i = 0; lost && i < logical->measure_count; i++)
		if (answer->from_keys[logical->measures[i].fold])
			answer->row[logical->keys.count + i] = (struct value){ 0 };
	for (size_t i = 0; i < logical->outputs.count; i++) {
		const struct expr *output = logical->outputs.items[i];

		answer->outputs[i] = expr_holds(output, EXPR_INPUT) && !holds_measure(output, logical->keys.count)
					     ? (struct value){ 0 }
					     : expr_evaluate(output, &answer->evaluation);
	}
	return !answer->evaluation.failed && print_copies(answer, 1, GRADE(QUALITY_OTHER), error);
}

static bool print_zero(struct answer *answer, enum quality quality, int64_t watched, size_t *rows, struct error *error)
{
	load_measures(answer, answer->nothing, watched, NULL);
	if (!answer->logical->limit || !expr_test(answer->logical->having, &answer->evaluation))
		return !answer->evaluation.failed;
	++*rows;
	return compute_outputs(answer) && print_copies(answer, 1, GRADE(quality), error);
}

bool answer_groups(struct answer *answer, const struct panes *panes, struct tick *tick, struct verdict verdict,
		   bool zero, size_t *rows, struct error *error)
{
	static const struct hash_table none;
	const struct hash_table *groups = panes_groups(panes) ? panes_groups(panes) : &none;
	int64_t watched = verdict.watched;
	bool lost = false;

	answer->evaluation.error = error;
	zero &= !answer->logical->keys.count;
	memset(answer->other, 0, 8 * answer->layout->word_count);
	for (struct entry *group = hash_table_at(groups, 0); group;
	     group = next_contender(answer, panes, hash_table_next(groups, group))) {
		const uint8_t *key = hash_table_key(groups, group);
		const int64_t *state = panes_state(panes, group);

		if (!state[0])
			continue;
		if (panes_is_other(groups, group)) {
			state_merge(answer->layout, answer->other, state);
			lost |= key[0] == KEY_LOST;
			continue;
		}
		zero = false;
		if (!rank_group(answer, group, key, state, watched, error) || answer->evaluation.failed)
			return false;
	}
	if (answer->other[0])
		tick->quality = QUALITY_PARTIAL;
	*rows = answer->other[0] != 0;
	answer->sample_error = verdict.sample_error;

	bool whole = tick->quality < QUALITY_PARTIAL;

	if (whole && sample_error_exists(verdict.sample_error))
		tick->quality =
			answer->needs_all || isinf(verdict.sample_error.sum) ? QUALITY_PARTIAL : QUALITY_ESTIMATED;

	bool good = sorter_sort(&answer->sorter, error) && answer->sink->begin(answer->sink, tick, error) &&
		    print_groups(answer, panes, tick->quality, whole, watched, rows, error) &&
		    (!zero || print_zero(answer, tick->quality, watched, rows, error)) &&
		    (!answer->other[0] || print_other(answer, watched, lost, error)) &&
		    answer->sink->end(answer->sink, error);

	sorter_free(&answer->sorter);
	return good;
}

static bool begin_rows(struct answer *answer, const struct tick *tick, struct error *error)
{
	bool begun = answer->begun;

	answer->begun = true;
	return begun || answer->sink->begin(answer->sink, tick, error);
}

/* A sorted row's key is its ORDER BY values and then its outputs. Its payload is its weight and where they start. */
struct row_payload {
	int64_t weight, outputs;
};

bool answer_take_row(struct answer *answer, int64_t weight, struct error *error)
{
	answer->evaluation.error = error;
	if (answer->logical->shape == SHAPE_ROWS) {
		weight = within_limit(answer, weight);
		return !weight || (compute_outputs(answer) &&
				   begin_rows(answer, &(struct tick){ .quality = answer->plain_quality }, error) &&
				   print_copies(answer, weight, GRADE(answer->plain_quality), error));
	}

	uint8_t *end = put_orders(answer);
	struct row_payload payload = { weight, end - answer->bytes };

	if (!sorter_wants(&answer->sorter, answer->bytes, (size_t)payload.outputs))
		return !answer->evaluation.failed;
	if (!compute_outputs(answer))
		return false;
	end = put_outputs(answer, end);
	memcpy(end, &payload, sizeof payload);
	return sorter_add(&answer->sorter, answer->bytes, (size_t)(end - answer->bytes), sizeof payload, error);
}

bool answer_take_partial(struct answer *answer, const int64_t *state, struct error *error)
{
	answer->evaluation.error = error;
	load_measures(answer, state, 0, NULL);
	return compute_outputs(answer) && print_copies(answer, 1, GRADE(QUALITY_EXACT), error);
}

static bool print_sorted(struct answer *answer, enum quality quality, struct error *error)
{
	answer->printed = 0;
	for (size_t i = 0; i < sorter_count(&answer->sorter); i++) {
		const struct sorted *row = sorter_row(&answer->sorter, i);
		struct row_payload payload;

		memcpy(&payload, row->bytes + row->key_size, sizeof payload);

		const uint8_t *tuple = row->bytes + payload.outputs;

		for (size_t column = 0; column < answer->logical->outputs.count; column++)
			tuple = tuple_get(tuple, &answer->outputs[column]);
		if (!print_copies(answer, within_limit(answer, payload.weight), GRADE(quality), error))
			return false;
	}
	return true;
}

bool answer_rows(struct answer *answer, const struct tick *tick, bool lost, struct error *error)
{
	answer->evaluation.error = error;
	if (answer->logical->shape == SHAPE_SORTED_ROWS &&
	    !(sorter_sort(&answer->sorter, error) && begin_rows(answer, tick, error) &&
	      print_sorted(answer, tick->quality, error)))
		return false;
	if (lost && !(begin_rows(answer, tick, error) && print_other(answer, 0, true, error)))
		return false;

	bool begun = answer->begun;

	answer->begun = false;
	return !begun || answer->sink->end(answer->sink, error);
}
