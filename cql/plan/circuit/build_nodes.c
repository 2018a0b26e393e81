/* Adds nodes to a circuit, and rewrites expressions to read their rows. */
#include "cql/plan/circuit/build.h"
#include "cql/plan/expr/coerce.h"

void node_add_input(struct builder *builder, struct node *node, struct node *input)
{
	node->append_only = input->append_only && (node->append_only || !node->input_count);
	node->constant = input->constant && (node->constant || !node->input_count);
	arena_append(builder->compiler->arena, node->inputs, node->input_count, input);
}

struct node *node_add(struct builder *builder, enum node_kind kind, struct node *input)
{
	struct node *node = arena_new(builder->compiler->arena, struct node, 1);

	node->kind = kind;
	if (!input)
		return node;
	node_add_input(builder, node, input);
	node->row = exprs_copy(builder->compiler, &input->row);
	return node;
}

void refuse_ungrouped(struct compiler *compiler, const struct expr *expr)
{
	compiler_refuse(compiler, expr->span, "%s must be in GROUP BY or inside an aggregate",
			expr->kind == EXPR_CALL  ? expr->function->name
			: expr->kind == EXPR_END ? expr->end->name
						 : expr->column->name);
}

struct placer {
	struct rewriter rewriter;
	const struct exprs *row;
};

static const struct expr *place(struct rewriter *rewriter, const struct expr *expr)
{
	const struct exprs *row = CONTAINER_OF(rewriter, struct placer, rewriter)->row;
	size_t index = expr->kind == EXPR_CONSTANT ? row->count : exprs_find(row, expr);

	if (index < row->count)
		return expr_input(rewriter->compiler, index, expr);
	if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_END)
		refuse_ungrouped(rewriter->compiler, expr);
	return expr->kind == EXPR_INPUT ? expr : NULL;
}

const struct expr *expr_over(struct compiler *compiler, const struct exprs *row, const struct expr *expr)
{
	struct placer placer = { .rewriter = { .compiler = compiler, .replace = place }, .row = row };

	return expr ? expr_rewrite(&placer.rewriter, expr) : NULL;
}

static struct node *join_subqueries(struct builder *builder, struct node *node, const struct expr *expr, bool negated)
{
	struct compiler *compiler = builder->compiler;

	if (!expr || !expr_holds(expr, EXPR_SUBQUERY) || exprs_find(&node->row, expr) < node->row.count)
		return node;
	negated ^= expr->kind == EXPR_CALL && expr->function == function_named("NOT");
	for (size_t i = 0; i < expr->count; i++)
		node = join_subqueries(builder, node, expr->args[i], negated);
	if (expr->kind != EXPR_SUBQUERY)
		return node;

	struct node *members = build_body(builder, expr->body, (struct body_request){ 0 });
	struct node *join = node_add(builder, NODE_JOIN, node);
	const struct expr *member = expr_input(compiler, 0, members->row.items[0]);

	members->cumulative |= members->append_only;
	node->cumulative |= node->append_only && !members->constant;
	node_add_input(builder, join, members);
	join->join = JOIN_KIND_IN;
	join->subtracts = negated;
	join->append_only = node->append_only && members->constant;
	exprs_add(compiler, &join->exprs, expr_over(compiler, &node->row, expr->args[0]));
	exprs_add(compiler, &join->right_keys, coerce(compiler, member, expr->args[0]->type, "IN"));
	exprs_add(compiler, &join->row, expr);
	return join;
}

struct node *node_join_subqueries(struct builder *builder, struct node *node, const struct expr *expr)
{
	return join_subqueries(builder, node, expr, false);
}

struct node *node_map(struct builder *builder, struct node *input, const struct expr *filter, const struct exprs *exprs)
{
	struct compiler *compiler = builder->compiler;
	struct exprs kept = input->row;

	if (!filter && !exprs)
		return input;
	exprs = exprs ? exprs : &kept;
	input = node_join_subqueries(builder, input, filter);
	for (size_t i = 0; i < exprs->count; i++)
		input = node_join_subqueries(builder, input, exprs->items[i]);

	struct node *map = node_add(builder, NODE_MAP, input);

	map->filter = expr_over(compiler, &input->row, filter);
	map->row = exprs_copy(compiler, exprs);
	for (size_t i = 0; i < exprs->count; i++)
		exprs_add(compiler, &map->exprs,
			  exprs == &kept ? expr_input(compiler, i, kept.items[i])
					 : expr_over(compiler, &input->row, exprs->items[i]));
	return map;
}
