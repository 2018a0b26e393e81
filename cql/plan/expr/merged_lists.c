#include "cql/plan/expr/merged_lists.h"

#include <string.h>

#include "cql/plan/expr/comparison.h"
#include "cql/plan/expr/function.h"

/* The arguments of one IN. */
struct list {
	struct exprs args;
	bool never_null; /* it is under IS TRUE, as a comparison of `host` or `port` is */
};

struct lists {
	struct list *items;
	size_t count;
};

static bool calls(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_CALL && !strcmp(expr->function->name, name);
}

/* Whether its arguments are a column, and constants that an IN list takes as they are. */
static bool compares_with_constants(const struct expr *call)
{
	const struct expr *column = call->args[0];
	bool all = column->kind == EXPR_INPUT && column->type != TYPE_PREFIX;

	for (size_t i = 1; all && i < call->count; i++)
		all = call->args[i]->kind == EXPR_CONSTANT &&
		      (call->args[i]->value.type == column->type ||
		       (column->type == TYPE_IP && call->args[i]->value.type == TYPE_PREFIX));
	return all;
}

/* Whether it is made of such comparisons, or if `negated` is the negation of that. It then cannot fail. */
static bool is_mergeable(const struct expr *expr, bool negated)
{
	if (negated)
		return calls(expr, "NOT") ? is_mergeable(expr->args[0], false)
					  : calls(expr, "!=") && compares_with_constants(expr);
	if (calls(expr, "=") || calls(expr, "IN"))
		return compares_with_constants(expr);

	bool all = calls(expr, "OR") || calls(expr, "IS TRUE");

	for (size_t i = 0; all && i < expr->count; i++)
		all = is_mergeable(expr->args[i], false);
	return all;
}

static void add_members(struct compiler *compiler, struct lists *lists, const struct expr *expr, bool never_null)
{
	if (expr->args[0]->kind != EXPR_INPUT) {
		for (size_t i = 0; i < expr->count; i++)
			add_members(compiler, lists, expr->args[i], never_null || calls(expr, "IS TRUE"));
		return;
	}

	size_t place = 0;

	while (place < lists->count && (lists->items[place].never_null != never_null ||
					!expr_equal(*lists->items[place].args.items, expr->args[0])))
		place++;

	bool is_new = place == lists->count;

	if (is_new)
		arena_append(compiler->arena, lists->items, lists->count, (struct list){ .never_null = never_null });
	for (size_t i = !is_new; i < expr->count; i++)
		exprs_add(compiler, &lists->items[place].args, expr->args[i]);
}

/* Its arguments have been checked already. */
static struct expr condition_of(const char *name, struct exprs args, struct span span)
{
	return (struct expr){ .kind = EXPR_CALL,
			      .type = TYPE_BOOL,
			      .span = span,
			      .function = function_named(name),
			      .args = args.items,
			      .count = args.count };
}

static const struct expr *apply_to(struct compiler *compiler, const char *name, const struct expr *test)
{
	struct exprs args = { 0 };

	exprs_add(compiler, &args, test);
	return expr_make(compiler, condition_of(name, args, test->span));
}

/* Adds an operand for each list, and empties them. */
static void add_tests(struct compiler *compiler, struct exprs *operands, struct lists *lists, struct span span,
		      bool negated)
{
	for (const struct list *list = lists->items; lists->count; list++, lists->count--) {
		struct expr search = condition_of("IN", list->args, span);

		comparison_sort_list(&search);

		const struct expr *test = expr_make(compiler, search);

		if (list->never_null)
			test = apply_to(compiler, "IS TRUE", test);
		exprs_add(compiler, operands, negated ? apply_to(compiler, "NOT", test) : test);
	}
	lists->items = NULL;
}

/* No comparison is moved past another kind of operand, which might fail for a row that the comparison decides. */
static const struct expr *merge_operands(struct rewriter *rewriter, const struct expr *expr)
{
	struct compiler *compiler = rewriter->compiler;
	bool negated = calls(expr, "AND");
	struct exprs operands = { 0 };
	struct lists lists = { 0 };

	if (!negated && !calls(expr, "OR"))
		return calls(expr, "IN") || expr->kind != EXPR_CALL ? expr : NULL;
	for (size_t i = 0; i < expr->count; i++) {
		if (is_mergeable(expr->args[i], negated)) {
			add_members(compiler, &lists, expr->args[i], false);
		} else {
			add_tests(compiler, &operands, &lists, expr->span, negated);
			exprs_add(compiler, &operands, expr_rewrite(rewriter, expr->args[i]));
		}
	}
	add_tests(compiler, &operands, &lists, expr->span, negated);
	return expr_make(compiler, condition_of(expr->function->name, operands, expr->span));
}

const struct expr *expr_merge_lists(struct arena *arena, const struct expr *expr)
{
	if (expr->size > EXPR_SIZE_LIMIT / 2)
		return expr;

	struct compiler compiler = { .arena = arena }; /* nothing that is built here is large enough to be refused */

	return expr_rewrite(&(struct rewriter){ .compiler = &compiler, .replace = merge_operands }, expr);
}
