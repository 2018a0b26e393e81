/* The groups of a version 1 leaf. A group's words are its weight, and then each total's: a count of its values unless
 * every row has one, its value, and for a count or a sum its variance. */
#include <math.h>

#include "cql/plan/circuit/build.h"
#include "cql/plan/scan/lowered_expr.h"
#include "cql/upgrade/conversion.h"

/* The numbers are part of the signature. */
enum leaf_total_kind {
	TOTAL_COUNT,
	TOTAL_SUM,      /* 128 bits */
	TOTAL_REAL_SUM, /* a long double */
	TOTAL_MIN,      /* these two are XORed, so that the best is the greatest unsigned word */
	TOTAL_MAX,
	TOTAL_OR,
	TOTAL_TUPLE_MIN, /* a size and a tuple */
	TOTAL_TUPLE_MAX,
};

enum { SHAPE_GROUPS = 2 };

struct leaf_total {
	enum leaf_total_kind kind;
	enum type type;
	size_t count, offset, variance; /* places of words */
};

struct old_leaf {
	struct exprs keys;   /* its source's values, less those that it looked up from the others */
	struct exprs values; /* over those */
	struct leaf_total *cells;
	size_t word_count;
	bool slides; /* its groups then had one more word */
};

static enum leaf_total_kind kind_of(enum fold_kind fold, enum type type)
{
	bool integer = type != TYPE_FLOAT && !type_is_wide(type);

	switch (fold) {
	case FOLD_COUNT:
		return TOTAL_COUNT;
	case FOLD_SUM:
		return integer ? TOTAL_SUM : TOTAL_REAL_SUM;
	case FOLD_MIN:
		return integer ? TOTAL_MIN : TOTAL_TUPLE_MIN;
	case FOLD_MAX:
		return integer ? TOTAL_MAX : TOTAL_TUPLE_MAX;
	default:
		return TOTAL_OR;
	}
}

/* A total's argument over the columns of packets, rather than those of a view. */
static const struct expr *over_packets(struct conversion *conversion, const struct node *scan, const struct expr *expr)
{
	const struct pass *pass = &conversion->scheduler->circuit->passes[scan->source];
	struct exprs values = { .items = scan->row.items, .count = pass->values.count };

	if (!expr->sources || expr_holds(expr, EXPR_END))
		return expr;
	for (size_t i = 0; i < pass->totals.count; i++)
		if (expr_equal(scan->row.items[values.count + i]->args[0], expr))
			return pass->totals.items[i]->args[0];
	return expr_fill(&conversion->compiler, expr_over(&conversion->compiler, &values, expr), pass->values.items);
}

struct old_leaf *old_leaf_new(struct conversion *conversion, const struct old_source *source)
{
	struct compiler *compiler = &conversion->compiler;
	struct old_leaf *leaf = arena_new(compiler->arena, struct old_leaf, 1);
	const struct node *grouping = source->grouping ? source->grouping->node : NULL;
	bool alone = !old_string(conversion->old, PIECE_HEADER + PART_CIRCUIT, 0).bytes;

	*leaf = (struct old_leaf){ .keys = needed_keys(compiler, &source->values),
				   .cells = arena_new(compiler->arena, struct leaf_total, source->totals.count),
				   .word_count = 1,
				   .slides = alone && grouping && grouping->window.range > grouping->window.pane };
	for (size_t i = 0; i < source->values.count; i++)
		exprs_add(compiler, &leaf->values, expr_over(compiler, &leaf->keys, source->values.items[i]));
	for (size_t i = 0; i < source->totals.count; i++) {
		const struct expr *call = source->totals.items[i];
		const struct expr *argument = over_packets(conversion, source->op->node, call->args[0]);
		struct leaf_total *cell = &leaf->cells[i];
		bool always = argument->type != TYPE_TEXT && argument->lowered && term_is(argument->lowered->known, 1);

		*cell = (struct leaf_total){ .kind = kind_of(call->aggregate->fold, argument->type),
					     .type = argument->type };
		cell->count =
			expr_is_true(call->args[1]) && (always || expr_is_true(argument)) ? 0 : leaf->word_count++;
		cell->offset = leaf->word_count;
		if (cell->kind >= TOTAL_MIN)
			leaf->word_count +=
				1 + (cell->kind >= TOTAL_TUPLE_MIN ? howmany(expr_tuple_size(argument), 8) : 0);
		else
			leaf->word_count += cell->kind == TOTAL_COUNT ? 0 : 2;
		cell->variance = cell->kind < TOTAL_MIN ? leaf->word_count++ : 0;
	}
	return leaf;
}

/* Its header's first string is its signature, and the end of its next tick. */
void old_leaf_check(struct conversion *conversion, const struct old_source *source)
{
	const struct old_leaf *leaf = source->leaf;
	struct hash_table_key header =
		old_string(conversion->old, PIECE_HEADER + (int64_t)old_source_part(conversion, source), 0);
	uint64_t signature = (uint64_t)source->op->node->window.pane * 31 + SHAPE_GROUPS;

	for (size_t i = 0; i < leaf->keys.count; i++)
		signature = signature * 31 + leaf->keys.items[i]->type;
	for (const struct leaf_total *cell = leaf->cells; cell < leaf->cells + source->totals.count; cell++)
		signature = (signature * 31 + cell->kind) * 31 + cell->offset * 31 + cell->count;
	signature = signature * 31 + leaf->word_count;
	conversion_check(conversion,
			 header.size == 2 * sizeof signature && !memcmp(header.bytes, &signature, sizeof signature));
}

struct hash_table *old_leaf_read(struct conversion *conversion, const struct old_source *source, int64_t base)
{
	return conversion_read(conversion, 0, base + (int64_t)old_source_part(conversion, source),
			       source->leaf->word_count + source->leaf->slides);
}

static struct old_total read_cell(const struct leaf_total *cell, const int64_t *state)
{
	const int64_t *words = state + cell->offset;
	struct old_total total = { .count = state[cell->count], .variance = NAN };
	long double sum;

	if (cell->variance)
		memcpy(&total.variance, state + cell->variance, sizeof total.variance);
	if (!total.count || cell->kind == TOTAL_COUNT)
		return total;
	if (cell->kind == TOTAL_SUM) {
		memcpy(&total.sum, words, sizeof total.sum);
	} else if (cell->kind == TOTAL_REAL_SUM) {
		memcpy(&sum, words, sizeof sum);
		total.value = value_real((double)sum);
		total.rest = (double)(sum - total.value.real);
	} else if (cell->kind < TOTAL_TUPLE_MIN) {
		total.value = value_integer(cell->type, *words ^ (cell->kind == TOTAL_MIN   ? INT64_MAX
								  : cell->kind == TOTAL_MAX ? INT64_MIN
											    : 0));
	} else if (*words) {
		tuple_get((const uint8_t *)(words + 1), &total.value);
	}
	return total;
}

void old_leaf_read_group(struct conversion *conversion, const struct old_source *source,
			 const struct hash_table *groups, const struct entry *group)
{
	const struct old_leaf *leaf = source->leaf;
	const uint8_t *key = hash_table_key(groups, group);

	for (size_t i = 0; i < source->totals.count; i++)
		conversion->totals[i] = read_cell(&leaf->cells[i], group->words);
	if (group->key_size && *key >= TUPLE_UNUSED)
		return;
	tuple_get_row(key, conversion->new_values, leaf->keys.count);
	for (size_t i = 0; i < leaf->values.count; i++)
		conversion->old_values[i] =
			expr_evaluate(leaf->values.items[i], op_evaluation(source->op, conversion->new_values));
}
