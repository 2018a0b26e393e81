/* The operators that hold no rows: MAP, TAKE and COUNT. */
#include <sys/param.h>

#include "cql/exec/operators/operator.h"

struct map {
	struct op op;
	bool slices; /* its row is a run of its input's columns */
	size_t first;
};

static void start_map(struct op *op, struct arena *arena)
{
	const struct exprs *exprs = &op->node->exprs;
	struct map *map = (struct map *)op;

	(void)arena;
	map->slices = true;
	map->first = exprs->count && exprs->items[0]->kind == EXPR_INPUT ? exprs->items[0]->input.index : 0;
	for (size_t i = 0; i < exprs->count; i++)
		map->slices &= exprs->items[i]->kind == EXPR_INPUT && exprs->items[i]->input.index == map->first + i;
}

static bool push_map(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct evaluation *evaluation = op_over(op, row);

	(void)side;
	if (!expr_test(op->node->filter, evaluation))
		return !evaluation->failed;
	if (((struct map *)op)->slices)
		return !evaluation->failed && op_emit(op, row + ((struct map *)op)->first, weight);
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op->row[i] = expr_evaluate(op->node->exprs.items[i], evaluation);
	return !evaluation->failed && op_emit(op, op->row, weight);
}

const struct op_type map_op = { sizeof(struct map), start_map, .push = push_map };

enum { PASSED }; /* marks */

/* The query is done when a LIMIT that all its rows must pass is reached. */
static void note_limit(struct op *op)
{
	const struct op *above = op->parent;

	while (above->parent && above->node->input_count == 1 && above->node->kind == NODE_MAP)
		above = above->parent;
	op->scheduler->done |=
		op->marks[PASSED] == op->node->count && !above->parent && above->node->mode == STREAM_MODE_PASS;
}

static void start_take(struct op *op, struct arena *arena)
{
	(void)arena;
	note_limit(op);
}

static bool push_take(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	(void)side;
	weight = MIN(weight, op->node->count - op->marks[PASSED]);
	op->marks[PASSED] += weight;
	note_limit(op);
	return !weight || op_emit(op, row, weight);
}

const struct op_type take_op = { sizeof(struct op), start_take, .push = push_take };

/* Whatever lies between here and the root ticks now, out of turn. */
static bool answer_now(struct op *op)
{
	struct op *above = op->parent;

	op->scheduler->row_number = op->marks[PASSED];
	for (; above->parent; above = above->parent)
		if ((above->node->kind == NODE_GROUP || above->node->kind == NODE_RANK) && !above->type->tick(above))
			return false;
	return stream_answer(above, (struct tick){ op->scheduler->clock, .end = op->scheduler->clock });
}

static bool is_answered(const struct op *op)
{
	return op->marks[PASSED] == 1 || op->marks[PASSED] % op->node->count == 0;
}

struct count {
	struct op op;
	int64_t due; /* no row before this one is answered */
};

static bool push_count(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct count *count = (struct count *)op;

	(void)side;
	if (weight < 0)
		return op_emit(op, row, weight);
	for (; weight; weight--) {
		if (!op_emit(op, row, 1))
			return false;
		if (++op->marks[PASSED] < count->due)
			continue;
		count->due = op->marks[PASSED] - op->marks[PASSED] % op->node->count + op->node->count;
		if (is_answered(op) && !answer_now(op))
			return false;
	}
	return true;
}

bool count_finish(struct op *op)
{
	return is_answered(op) || answer_now(op);
}

const struct op_type count_op = { sizeof(struct count), .push = push_count };
