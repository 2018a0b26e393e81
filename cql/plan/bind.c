#include "cql/plan/bind.h"

#include <string.h>

#include "cql/plan/aggregate.h"
#include "cql/plan/coerce.h"
#include "cql/types/moment.h"
#include "cql/types/nearest.h"
#include "cql/types/protocol.h"

void bind_refuse_ends(struct compiler *compiler, const struct expr *expr)
{
	const struct expr *end = expr_find(expr, EXPR_END);

	if (end)
		compiler_refuse(
			compiler, end->span,
			"%s means either end, so it has a value only in a comparison or once grouped by; use %s or %s",
			end->end->name, end->end->source, end->end->destination);
}

void bind_qualifier(const struct scope *scope, const struct ast *ast)
{
	const char *source = scope->source->alias ? scope->source->alias : scope->source->name;

	if (ast->qualifier && strcasecmp(ast->qualifier, source) != 0)
		compiler_refuse(scope->compiler, ast->span, "no source is called '%s'; did you mean %s?",
				ast->qualifier, source);
}

static const struct expr *bind_aggregate(const struct scope *scope, const struct ast *ast,
					 const struct aggregate *aggregate)
{
	struct scope inner = { scope->compiler, scope->source, .select = scope->select, .clause = "an aggregate" };
	const struct expr *argument = NULL, *filter = NULL;

	if (!scope->aggregates)
		compiler_refuse(scope->compiler, ast->mark, "the aggregate %s cannot stand in %s%s", aggregate->name,
				scope->clause, strcmp(scope->clause, "WHERE") ? "" : "; use HAVING");
	if (ast->count > 1)
		compiler_refuse(scope->compiler, ast->args[1]->span, "%s takes one argument", aggregate->name);
	if (ast->count && ast->args[0]->kind != AST_STAR) {
		argument = bind_expression(&inner, ast->args[0]);
		bind_refuse_ends(scope->compiler, argument);
	}
	if (ast->filter) {
		inner.clause = "FILTER";
		filter = bind_condition(&inner, ast->filter);
		bind_refuse_ends(scope->compiler, filter);
	}
	return aggregate_call(scope->compiler, ast->span, aggregate, argument, filter);
}

__attribute__((noreturn)) static void refuse_name(const struct scope *scope, const struct ast *ast)
{
	struct nearest nearest = { .typed = ast->name };

	for (size_t i = 0; !ast->qualifier && i < scope->select->item_count; i++) {
		const char *alias = scope->select->items[i].alias;

		if (alias && !strcasecmp(alias, ast->name))
			compiler_refuse(scope->compiler, ast->span,
					"the alias '%s' is not visible in %s; repeat its expression%s", ast->name,
					scope->clause, strcmp(scope->clause, "WHERE") ? "" : ", or use HAVING");
	}
	for (size_t i = 0; i < scope->alias_count; i++)
		nearest_offer(&nearest, scope->aliases[i].name);
	for (const struct column *column = packet_columns; column->name; column++)
		nearest_offer(&nearest, column->name);
	for (const struct column *column = packet_columns; column->name; column++)
		if (column->alias)
			nearest_offer(&nearest, column->alias);
	for (const struct end_column *column = end_columns; column->name; column++)
		nearest_offer(&nearest, column->name);
	for (const struct protocol *protocol = protocols; protocol->name; protocol++)
		nearest_offer(&nearest, protocol->name);
	for (const struct aggregate *aggregate = aggregates; aggregate->name; aggregate++)
		if (aggregate->argument == ARGUMENT_NONE)
			nearest_offer(&nearest, aggregate->name);
	if (nearest.best)
		compiler_refuse(scope->compiler, ast->mark, "unknown column '%s'; did you mean %s?", ast->name,
				nearest.best);
	compiler_refuse(scope->compiler, ast->mark,
			"unknown column '%s'; 'pktql fields' lists them, and text goes in single quotes", ast->name);
}

static const struct expr *find_alias(const struct scope *scope, const struct ast *ast)
{
	const struct expr *found = NULL;

	for (size_t i = 0; !ast->qualifier && i < scope->alias_count; i++) {
		if (strcasecmp(scope->aliases[i].name, ast->name) != 0)
			continue;
		if (found && !expr_equal(found, scope->aliases[i].expr))
			compiler_refuse(scope->compiler, ast->span, "two columns are called '%s'", ast->name);
		found = scope->aliases[i].expr;
	}
	if (found && !scope->aggregates && expr_holds(found, EXPR_AGGREGATE))
		compiler_refuse(scope->compiler, ast->span, "'%s' is an aggregate, which cannot stand in %s", ast->name,
				scope->clause);
	return found;
}

static const struct expr *bind_name(const struct scope *scope, const struct ast *ast)
{
	const struct expr *alias = find_alias(scope, ast);
	const struct column *column = column_named(ast->name);
	const struct end_column *end = end_column_named(ast->name);
	const struct aggregate *aggregate = aggregate_named(ast->name);
	int protocol = protocol_number(ast->name, strlen(ast->name));

	bind_qualifier(scope, ast);
	if (alias)
		return alias;
	if (column)
		return expr_column(scope->compiler, ast->span, column);
	if (end)
		return expr_make(scope->compiler, (struct expr){ EXPR_END, column_named(end->source)->type,
								 .span = ast->span, .end = end });
	if (!ast->qualifier && aggregate && aggregate->argument == ARGUMENT_NONE)
		return bind_aggregate(scope, ast, aggregate);
	if (ast->qualifier || protocol < 0)
		refuse_name(scope, ast);
	return expr_make(scope->compiler, (struct expr){ EXPR_CONSTANT, TYPE_INT, UNIT_PROTOCOL, ast->span,
							 .value = value_integer(TYPE_INT, protocol) });
}

/* A comparison over host or port is true if it is for either end, and never NULL. One that denies (!=, IS DISTINCT
 * FROM) must be true for both. */
static const struct expr *either_end(struct compiler *compiler, const struct expr *call)
{
	bool unequal = call->function == function_named("!=");
	const struct expr *ends[2], **args = arena_new(compiler->arena, const struct expr *, call->count);

	for (int end = 0; end < 2; end++) {
		for (size_t i = 0; i < call->count; i++)
			args[i] = expr_at_end(compiler, call->args[i], end);
		ends[end] = function_call_named(compiler, call->span, unequal ? "=" : call->function->name, args,
						call->count);
	}
	if (call->function == function_named("IS DISTINCT FROM"))
		return FUNCTION_CALL(compiler, call->span, "AND", ends[0], ends[1]);

	const struct expr *either = FUNCTION_CALL(compiler, call->span, "IS TRUE",
						  FUNCTION_CALL(compiler, call->span, "OR", ends[0], ends[1]));

	return unequal ? FUNCTION_CALL(compiler, call->span, "NOT", either) : either;
}

static bool holds_ungrouped_end(const struct scope *scope, const struct expr *expr)
{
	if (!expr_holds(expr, EXPR_END) || (scope->groups && exprs_find(scope->groups, expr) < scope->groups->count))
		return false;
	for (size_t i = 0; i < expr->count; i++)
		if (holds_ungrouped_end(scope, expr->args[i]))
			return true;
	return expr->kind == EXPR_END;
}

static const struct expr *call_over_ends(const struct scope *scope, struct expr call)
{
	for (size_t i = 0; call.function->comparison && i < call.count; i++)
		if (holds_ungrouped_end(scope, call.args[i]))
			return either_end(scope->compiler, &call);
	return function_call(scope->compiler, call);
}

static struct expr bind_arguments(const struct scope *scope, const struct ast *ast, const struct function *function)
{
	struct expr call = { .span = ast->span, .function = function, .count = ast->count };

	call.args = arena_new(scope->compiler->arena, const struct expr *, ast->count);
	for (size_t i = 0; i < ast->count; i++)
		call.args[i] = bind_expression(scope, ast->args[i]);
	return call;
}

__attribute__((noreturn)) static void refuse_function(const struct scope *scope, const struct ast *ast)
{
	static const char *const planned[] = { "STDDEV", "PERCENTILE", "EXPECTED", "ANOMALY" };
	struct nearest nearest = { .typed = ast->name };

	for (size_t i = 0; i < LENGTH(planned); i++)
		if (!strcasecmp(ast->name, planned[i]))
			compiler_refuse(scope->compiler, ast->mark, "%s is not supported by this version", planned[i]);
	for (const struct aggregate *aggregate = aggregates; aggregate->name; aggregate++)
		nearest_offer(&nearest, aggregate->name);
	for (const struct function *const *table = function_tables; *table; table++)
		for (const struct function *function = *table; function->name; function++)
			if (function->form == FORM_CALL)
				nearest_offer(&nearest, function->name);
	if (nearest.best)
		compiler_refuse(scope->compiler, ast->mark, "unknown function '%s'; did you mean %s?", ast->name,
				nearest.best);
	compiler_refuse(scope->compiler, ast->mark, "unknown function '%s'; pktql-query(7) lists them", ast->name);
}

static const struct expr *bind_call(const struct scope *scope, const struct ast *ast)
{
	const struct aggregate *aggregate = aggregate_named(ast->name);
	const struct function *function = function_named(ast->name);

	if (aggregate)
		return bind_aggregate(scope, ast, aggregate);
	if (!function || function->form != FORM_CALL)
		refuse_function(scope, ast);
	if (ast->filter)
		compiler_refuse(scope->compiler, ast->filter->span, "only an aggregate takes a FILTER");
	return function_call(scope->compiler, bind_arguments(scope, ast, function));
}

static const struct expr *bind_case(const struct scope *scope, const struct ast *ast)
{
	const struct expr *operand = ast->operand ? bind_expression(scope, ast->operand) : NULL;
	struct expr call = bind_arguments(scope, ast, function_named("CASE"));

	for (size_t i = 0; operand && i + 1 < call.count; i += 2) {
		struct expr test = { .span = call.args[i]->span, .function = function_named("="), .count = 2 };

		test.args = arena_new(scope->compiler->arena, const struct expr *, 2);
		test.args[0] = operand;
		test.args[1] = call.args[i];
		call.args[i] = call_over_ends(scope, test);
	}
	return function_call(scope->compiler, call);
}

const struct expr *bind_expression(const struct scope *scope, const struct ast *ast)
{
	switch (ast->kind) {
	case AST_LITERAL:
		return expr_constant(scope->compiler, ast->span, ast->value);
	case AST_DURATION:
		return expr_make(scope->compiler,
				 (struct expr){ EXPR_CONSTANT, TYPE_FLOAT, UNIT_SECONDS, ast->span,
						.value = value_real((double)ast->value.integer / SECOND) });
	case AST_NAME:
		return bind_name(scope, ast);
	case AST_CALL:
		return bind_call(scope, ast);
	case AST_OPERATOR:
		return call_over_ends(scope, bind_arguments(scope, ast, function_named(ast->name)));
	case AST_CAST:
		return coerce_cast(scope->compiler, ast->span, bind_expression(scope, ast->args[0]), ast->type);
	case AST_CASE:
		return bind_case(scope, ast);
	default:
		compiler_refuse(scope->compiler, ast->span, "* stands only by itself, or in COUNT(*)");
	}
}

const struct expr *bind_condition(const struct scope *scope, const struct ast *ast)
{
	return coerce_condition(scope->compiler, bind_expression(scope, ast), scope->clause);
}
