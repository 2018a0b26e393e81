#include "cql/plan/expr/tcp_flags.h"

#include <string.h>

#include "cql/plan/expr/aggregate.h"

/* From the lowest bit up. */
static const char *const flag_names[] = { "fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr" };

/* 0 if it is no flag's name. */
static int64_t bit_named(const char *name)
{
	for (size_t i = 0; i < LENGTH(flag_names); i++)
		if (!strcasecmp(name, flag_names[i]))
			return INT64_C(1) << i;
	return strcasecmp(name, "push") != 0 ? 0 : bit_named("psh");
}

/* tcpdump's name for a bit, such as tcp-syn, is parsed as a subtraction. */
static bool is_tcpdump_name(const struct ast *ast)
{
	return ast->kind == AST_OPERATOR && !strcmp(ast->name, "-") && ast->args[0]->kind == AST_NAME &&
	       !strcasecmp(ast->args[0]->name, "tcp") && ast->args[1]->kind == AST_NAME &&
	       bit_named(ast->args[1]->name);
}

/* A file's columns have no units, so there it goes by the name. */
bool tcp_flags_are(const struct expr *expr)
{
	if (expr->type != TYPE_INT)
		return false;
	if (expr->unit == UNIT_TCP_FLAGS)
		return true;
	if (expr->kind == EXPR_COLUMN)
		return !strcasecmp(expr->column->name, "tcp_flags");
	if (expr->kind == EXPR_AGGREGATE)
		return expr->aggregate == aggregate_named("BIT_OR") && tcp_flags_are(expr->args[0]);
	return expr->kind == EXPR_CALL && strchr("&|^", *expr->function->name) &&
	       (tcp_flags_are(expr->args[0]) || tcp_flags_are(expr->args[1]));
}

/* A source's own column of that name hides the bit's name, unless that column is the flag. */
static bool names_flag(const struct scope *scope, const struct ast *ast)
{
	if (!bit_named(ast->name))
		return false;

	const struct expr *column = lookup_column(scope, ast->qualifier, ast->name, ast->span);

	return column ? column->type == TYPE_BOOL : !ast->qualifier;
}

/* Sets `named` if a flag's name is among its parts. */
static bool is_made_of_bits(const struct scope *scope, const struct ast *ast, bool *named)
{
	if (ast->kind == AST_LITERAL)
		return ast->value.type == TYPE_INT;
	if (is_tcpdump_name(ast) || (ast->kind == AST_NAME && names_flag(scope, ast))) {
		*named = true;
		return true;
	}
	if (ast->kind != AST_OPERATOR || !strchr("&|^~+-", *ast->name))
		return false;
	for (size_t i = 0; i < ast->count; i++)
		if (!is_made_of_bits(scope, ast->args[i], named))
			return false;
	return true;
}

bool tcp_flags_is_mask(const struct scope *scope, const struct ast *ast)
{
	bool named = false;

	return is_made_of_bits(scope, ast, &named) && named;
}

const struct expr *tcp_flags_bind_mask(const struct scope *scope, const struct ast *ast)
{
	struct compiler *compiler = scope->compiler;
	const struct expr *operands[2];

	compiler->meaning_changed = true;
	if (is_tcpdump_name(ast))
		return tcp_flags_bind_mask(scope, ast->args[1]);
	if (ast->kind != AST_OPERATOR)
		return expr_constant(compiler, ast->span,
				     ast->kind == AST_NAME ? value_integer(TYPE_INT, bit_named(ast->name))
							   : ast->value);
	for (size_t i = 0; i < ast->count; i++)
		operands[i] = tcp_flags_bind_mask(scope, ast->args[i]);

	const struct expr *mask = function_call_named(compiler, ast->span, ast->name, operands, ast->count);

	function_check_constant(compiler, mask);
	if (*ast->name == '&' && mask->kind == EXPR_CONSTANT && !mask->value.integer)
		compiler_refuse(compiler, ast->args[1]->span, "%s " TCP_FLAGS_DISJOINT,
				compiler_quote(compiler, ast->args[1]->span));
	return mask;
}
