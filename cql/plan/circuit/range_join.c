#include "cql/plan/circuit/range_join.h"

#include <assert.h>
#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/range_search.h"

enum { BRANCH_LIMIT = 8 }; /* of an OR; each tests the conditions of all earlier ones */

/* What the table's side of a comparison is to the index. */
enum index_role { INDEX_NOTHING, INDEX_KEY, INDEX_LOW, INDEX_HIGH };

struct comparison {
	enum index_role role;
	const struct expr *condition, *table, *sought;
	bool strict;
};

struct bounds {
	const struct expr *condition; /* that they come from, if it is one branch of an OR; else NULL */
	struct comparison low, high;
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
				    .condition = condition,
				    .table = table,
				    .sought = sought,
				    .strict = !equal && !name[1] };
}

/* Chooses the two conditions that the index will test. The first pair that bounds one value is preferred. */
static bool choose_bounds(const struct exprs *conditions, size_t source, struct bounds *bounds)
{
	bool found = false;

	for (size_t i = 0; i < conditions->count; i++) {
		struct comparison low = read_comparison(conditions->items[i], source);

		for (size_t j = 0; low.role == INDEX_LOW && j < conditions->count; j++) {
			struct comparison high = read_comparison(conditions->items[j], source);
			bool same = high.role == INDEX_HIGH && expr_equal(low.sought, high.sought);

			if (same || (high.role == INDEX_HIGH && !found)) {
				*bounds = (struct bounds){ .low = low, .high = high };
				found = true;
			}
			if (same)
				return true;
		}
	}
	return found;
}

static bool is_call(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_CALL && !strcmp(expr->function->name, name);
}

static bool share_index(const struct comparison *a, const struct comparison *b)
{
	return expr_equal(a->table, b->table) && a->strict == b->strict && a->sought->type == b->sought->type;
}

/* Adds the bounds of each branch of an OR. False unless they all have some, and can search the same index. */
static bool add_branches(struct compiler *compiler, const struct expr *condition, size_t source,
			 struct bounds bounds[BRANCH_LIMIT], size_t *count)
{
	struct exprs conjuncts = { 0 };

	if (is_call(condition, "OR") || is_call(condition, "IS TRUE")) {
		for (size_t i = 0; i < condition->count; i++)
			if (!add_branches(compiler, condition->args[i], source, bounds, count))
				return false;
		return true;
	}
	conjuncts_add(compiler, &conjuncts, condition);
	if (*count == BRANCH_LIMIT || !choose_bounds(&conjuncts, source, &bounds[*count]))
		return false;

	struct bounds *added = &bounds[(*count)++];

	added->condition = condition;
	return share_index(&bounds->low, &added->low) && share_index(&bounds->high, &added->high);
}

/* Returns how many probes the conditions need, or 0 if no index serves. */
static size_t find_probes(struct compiler *compiler, const struct exprs *conditions, size_t source,
			  struct bounds bounds[BRANCH_LIMIT])
{
	if (choose_bounds(conditions, source, bounds))
		return 1;
	for (size_t i = 0; i < conditions->count; i++) {
		size_t count = 0;

		if (add_branches(compiler, conditions->items[i], source, bounds, &count))
			return count;
	}
	return 0;
}

bool range_join_has_bounds(struct compiler *compiler, const struct exprs *conditions, size_t source)
{
	struct bounds bounds[BRANCH_LIMIT];

	return find_probes(compiler, conditions, source, bounds);
}

/* If the node only filters and projects a table, returns the table's node, and gives `ranges` those filters and columns
 * as expressions over a row of the table. Else NULL. A second table cannot be read, as it may be attached later. */
static const struct node *flatten(struct compiler *compiler, const struct node *node, struct range_search *ranges)
{
	if (node->kind == NODE_INPUT && node->constant) {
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

/* An INT that meets a FLOAT is indexed as one. That can round it onto the bound, so the search then includes the bound,
 * and the comparison is tested again on each match. */
static bool is_exact(const struct comparison *comparison)
{
	assert(comparison->table && comparison->sought);
	return comparison->table->type == comparison->sought->type;
}

static const struct expr *as_compared(struct compiler *compiler, const struct comparison *comparison,
				      const struct expr *side)
{
	return is_exact(comparison) ? side : coerce(compiler, side, TYPE_FLOAT, "the comparison");
}

static void add_indexed(struct compiler *compiler, struct range_search *ranges, const struct node *right,
			const struct comparison *comparison)
{
	const struct expr *table = expr_over(compiler, &right->row, comparison->table);

	exprs_add(compiler, &ranges->indexed,
		  as_compared(compiler, comparison, expr_fill(compiler, table, ranges->columns.items)));
}

static void add_sought(struct compiler *compiler, struct exprs *sought, const struct node *left,
		       const struct comparison *comparison)
{
	exprs_add(compiler, sought,
		  as_compared(compiler, comparison, expr_over(compiler, &left->row, comparison->sought)));
}

/* A row of the table belongs to the first branch of an OR that is TRUE for it, so that it is joined once. */
static void add_probes(struct compiler *compiler, struct node *join, const struct exprs *keys,
		       const struct bounds *bounds, size_t count)
{
	const struct expr *no_earlier = NULL;

	for (size_t i = 0; i < count; i++) {
		const struct expr *branch = bounds[i].condition;
		struct range_probe probe = {
			.sought = exprs_copy(compiler, keys),
			.filter = expr_over(compiler, &join->row, expr_both(compiler, no_earlier, branch)),
		};

		add_sought(compiler, &probe.sought, join->inputs[0], &bounds[i].low);
		add_sought(compiler, &probe.sought, join->inputs[0], &bounds[i].high);
		arena_append(compiler->arena, join->ranges->probes, join->ranges->probe_count, probe);
		if (branch)
			no_earlier = expr_both(compiler, no_earlier,
					       FUNCTION_CALL(compiler, branch->span, "NOT",
							     FUNCTION_CALL(compiler, branch->span, "IS TRUE", branch)));
	}
}

struct node *range_join_build(struct builder *builder, struct node *left, const struct node *right, size_t source,
			      const struct exprs *conditions)
{
	struct compiler *compiler = builder->compiler;
	struct bounds bounds[BRANCH_LIMIT];
	size_t probe_count = right->constant ? find_probes(compiler, conditions, source, bounds) : 0;
	struct range_search *ranges = arena_new(compiler->arena, struct range_search, 1);
	const struct node *table = probe_count ? flatten(compiler, right, ranges) : NULL;

	if (!table)
		return NULL;

	struct node *join = node_add(builder, NODE_INDEX_JOIN, left);
	struct exprs keys = { 0 }, rest = { 0 };

	join->source = table->source;
	join->ranges = ranges;
	for (size_t i = 0; i < right->row.count; i++)
		exprs_add(compiler, &join->row, right->row.items[i]);
	for (size_t i = 0; i < conditions->count; i++) {
		const struct expr *condition = conditions->items[i];
		struct comparison comparison = read_comparison(condition, source);
		bool searched = comparison.role == INDEX_KEY ||
				(!bounds->condition &&
				 (condition == bounds->low.condition || condition == bounds->high.condition));

		if (comparison.role == INDEX_KEY) {
			add_indexed(compiler, ranges, right, &comparison);
			add_sought(compiler, &keys, left, &comparison);
		}
		if (!searched || !is_exact(&comparison))
			exprs_add(compiler, &rest, condition);
	}
	add_indexed(compiler, ranges, right, &bounds->low);
	add_indexed(compiler, ranges, right, &bounds->high);
	ranges->strict_low = bounds->low.strict && is_exact(&bounds->low);
	ranges->strict_high = bounds->high.strict && is_exact(&bounds->high);
	add_probes(compiler, join, &keys, bounds, probe_count);
	join->filter = expr_over(compiler, &join->row, exprs_all(compiler, &rest));
	return join;
}
