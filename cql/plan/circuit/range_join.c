#include "cql/plan/circuit/range_join.h"

#include <assert.h>
#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/range_search.h"

/* What the table's side of a comparison is to the index. */
enum index_role { INDEX_NOTHING, INDEX_KEY, INDEX_LOW, INDEX_HIGH };

struct comparison {
	enum index_role role;
	const struct expr *table, *sought;
	bool strict;
};

static struct comparison read_comparison(const struct expr *condition, size_t source)
{
	const char *name = condition->kind == EXPR_CALL ? condition->function->name : "";
	bool equal = !strcmp(name, "="), below = !strcmp(name, "<") || !strcmp(name, "<="),
	     above = !strcmp(name, ">") || !strcmp(name, ">=");
	uint64_t own = UINT64_C(1) << source;

	if (!equal && !below && !above)
		return (struct comparison){ .role = INDEX_NOTHING };

	bool reversed = condition->args[1]->sources == own;
	const struct expr *table = condition->args[reversed], *sought = condition->args[!reversed];

	if (table->sources != own || !sought->sources || sought->sources & own || expr_holds(table, EXPR_LOOKUP))
		return (struct comparison){ .role = INDEX_NOTHING };
	return (struct comparison){ .role = equal               ? INDEX_KEY
					    : below != reversed ? INDEX_LOW
								: INDEX_HIGH,
				    .table = table,
				    .sought = sought,
				    .strict = !equal && !name[1] };
}

/* Chooses the two conditions that the index will test. The first pair that bounds one value is preferred. */
static bool choose_bounds(const struct exprs *conditions, size_t source, size_t *low, size_t *high)
{
	bool found = false;

	for (size_t i = 0; i < conditions->count; i++) {
		struct comparison a = read_comparison(conditions->items[i], source);

		for (size_t j = 0; a.role == INDEX_LOW && j < conditions->count; j++) {
			struct comparison b = read_comparison(conditions->items[j], source);
			bool same = b.role == INDEX_HIGH && expr_equal(a.sought, b.sought);

			if (same || (b.role == INDEX_HIGH && !found)) {
				*low = i;
				*high = j;
				found = true;
			}
			if (same)
				return true;
		}
	}
	return found;
}

bool range_join_has_bounds(const struct exprs *conditions, size_t source)
{
	size_t low, high;

	return choose_bounds(conditions, source, &low, &high);
}

/* If the node only filters and projects a table, returns the table's node, and gives `ranges` those filters and columns
 * as expressions over a row of the table. Else NULL. A second table cannot be read, as it may be attached later. */
static const struct node *flatten(struct compiler *compiler, const struct node *node, struct range_search *ranges)
{
	if (node->kind == NODE_INPUT && node->fixed) {
		for (size_t i = 0; i < node->row.count; i++)
			exprs_add(compiler, &ranges->columns, expr_input(compiler, i, node->row.items[i]));
		return node;
	}
	if (node->kind != NODE_MAP || node->input_count != 1 || (node->filter && expr_holds(node->filter, EXPR_LOOKUP)))
		return NULL;

	const struct node *table = flatten(compiler, node->inputs[0], ranges);
	struct exprs below = ranges->columns;

	if (!table)
		return NULL;
	if (node->filter)
		exprs_add(compiler, &ranges->filters, expr_fill(compiler, node->filter, below.items));
	ranges->columns = (struct exprs){ 0 };
	for (size_t i = 0; i < node->exprs.count; i++) {
		if (expr_holds(node->exprs.items[i], EXPR_LOOKUP))
			return NULL;
		exprs_add(compiler, &ranges->columns, expr_fill(compiler, node->exprs.items[i], below.items));
	}
	return table;
}

/* Adds a comparison's two sides to the search, and returns whether the index decides it. An INT that meets a FLOAT is
 * indexed as one. That can round it onto the bound, so the search includes the bound and the rows are tested again. */
static bool add_comparison(struct compiler *compiler, struct node *join, const struct node *right,
			   struct comparison comparison)
{
	assert(comparison.table && comparison.sought);

	struct range_search *ranges = join->ranges;
	bool exact = comparison.table->type == comparison.sought->type;
	enum type type = exact ? comparison.table->type : TYPE_FLOAT;
	const struct expr *table =
		expr_fill(compiler, expr_over(compiler, &right->row, comparison.table), ranges->columns.items);
	const struct expr *sought = expr_over(compiler, &join->inputs[0]->row, comparison.sought);

	exprs_add(compiler, &ranges->indexed, exact ? table : coerce(compiler, table, type, "the comparison"));
	exprs_add(compiler, &join->exprs, exact ? sought : coerce(compiler, sought, type, "the comparison"));
	ranges->strict_low |= exact && comparison.strict && comparison.role == INDEX_LOW;
	ranges->strict_high |= exact && comparison.strict && comparison.role == INDEX_HIGH;
	return exact;
}

struct node *range_join_build(struct builder *builder, struct node *left, const struct node *right, size_t source,
			      const struct exprs *conditions)
{
	struct compiler *compiler = builder->compiler;
	size_t bounds[2];

	if (!right->fixed || !choose_bounds(conditions, source, &bounds[0], &bounds[1]))
		return NULL;

	struct range_search *ranges = arena_new(compiler->arena, struct range_search, 1);
	const struct node *table = flatten(compiler, right, ranges);

	if (!table)
		return NULL;

	struct node *join = node_add(builder, NODE_PREFIX_JOIN, left);
	struct exprs rest = { 0 };

	join->source = table->source;
	join->ranges = ranges;
	for (size_t i = 0; i < conditions->count; i++) {
		struct comparison comparison = read_comparison(conditions->items[i], source);

		if (i != bounds[0] && i != bounds[1] &&
		    (comparison.role != INDEX_KEY || !add_comparison(compiler, join, right, comparison)))
			exprs_add(compiler, &rest, conditions->items[i]);
	}
	for (size_t i = 0; i < LENGTH(bounds); i++)
		if (!add_comparison(compiler, join, right, read_comparison(conditions->items[bounds[i]], source)))
			exprs_add(compiler, &rest, conditions->items[bounds[i]]);
	for (size_t i = 0; i < right->row.count; i++)
		exprs_add(compiler, &join->row, right->row.items[i]);
	join->filter = expr_over(compiler, &join->row, exprs_all(compiler, &rest));
	return join;
}
