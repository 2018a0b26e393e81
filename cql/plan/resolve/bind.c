#include "cql/plan/resolve/bind.h"

#include <string.h>

#include "cql/plan/expr/aggregate.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/expr/logic.h"
#include "cql/plan/expr/tcp_flags.h"
#include "cql/plan/resolve/column_use.h"
#include "cql/plan/resolve/filter_mistakes.h"
#include "cql/plan/resolve/lpm_join.h"
#include "cql/types/ip_protocol.h"
#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"

const struct expr *bind_implied(struct compiler *compiler, const char *name, struct span span)
{
	const struct expr *column = lookup_column(compiler->scope, NULL, name, span);

	if (!column && !strcmp(name, "len"))
		column = lookup_column(compiler->scope, NULL, "bytes", span);
	if (!column)
		compiler_refuse(compiler, span, "%s needs a column called %s", compiler_quote(compiler, span), name);
	return column;
}

/* Binds the arguments after the first: PERCENTILE's fraction, or the further columns of COUNT(DISTINCT a, b). */
static const struct expr *add_arguments(const struct scope *scope, const struct ast *ast, struct expr call)
{
	struct compiler *compiler = scope->compiler;
	const struct aggregate *aggregate = call.aggregate;
	struct exprs args = exprs_copy(compiler, &(struct exprs){ .items = call.args, .count = call.count });
	bool ranks = aggregate->fold == FOLD_RANKS;

	if (ast->distinct && (ranks || !ast->count || ast->args[0]->kind == AST_STAR))
		compiler_refuse(compiler, ast->span,
				ranks ? "%s takes no DISTINCT" : "%s(DISTINCT ...) needs a column or an expression",
				aggregate->name);
	if (ranks && ast->count != 2)
		compiler_refuse(compiler, ast->span,
				"PERCENTILE takes a value and a fraction, as in PERCENTILE(len, 0.99)");
	if (ast->count > 1 && !ranks && !(ast->distinct && aggregate->fold == FOLD_COUNT))
		compiler_refuse(compiler, ast->args[1]->span, "%s takes one argument", aggregate->name);
	for (size_t i = 1; i < ast->count; i++)
		exprs_add(compiler, &args, bind_expression(scope, ast->args[i]));
	if (ranks) {
		const struct expr *fraction = args.items[2] = coerce(compiler, args.items[2], TYPE_FLOAT, "PERCENTILE");

		if (fraction->kind != EXPR_CONSTANT || fraction->value.type != TYPE_FLOAT || fraction->value.real < 0 ||
		    fraction->value.real > 1)
			compiler_refuse(compiler, ast->args[1]->span,
					"a percentile is a fixed fraction from 0 to 1, such as 0.95");
	}
	call.args = args.items;
	call.count = args.count;
	call.distinct = ast->distinct && (aggregate->fold < FOLD_MIN || aggregate->fold == FOLD_SPREAD);
	return expr_make(compiler, call);
}

/* `pps` sums the column `packets` if there is one, as a row of `flows` stands for many packets. */
static const struct expr *bind_packet_rate(const struct scope *scope, const struct ast *ast,
					   const struct aggregate *aggregate, const struct expr *filter)
{
	const struct expr *packets = lookup_column(scope, NULL, "packets", ast->span);
	struct expr call = *aggregate_call(scope->compiler, ast->span, aggregate, NULL, filter);

	if (packets && packets->type == TYPE_INT) {
		call.aggregate = &summed_packet_rate;
		call.args[0] = packets;
	}
	for (size_t i = 0; !packets && scope->sources->stored && i < scope->sources->count; i++)
		if (scope->sources->stored->columns[i].measure)
			compiler_refuse(scope->compiler, ast->span,
					"over stored answers pps needs a column called packets; else divide a SUM by "
					"the window's seconds");
	return expr_make(scope->compiler, call);
}

static const struct expr *bind_series(const struct scope *scope, const struct ast *ast,
				      const struct aggregate *aggregate)
{
	struct compiler *compiler = scope->compiler;
	const struct expr *argument =
		ast->count == 1 && ast->args[0]->kind != AST_STAR ? bind_expression(scope, ast->args[0]) : NULL;
	struct exprs inner = { 0 };

	aggregate_find_series(compiler, argument, &inner);
	if (!argument || !expr_holds(argument, EXPR_AGGREGATE) || expr_holds(argument, EXPR_SUBQUERY) || inner.count ||
	    ast->filter || ast->distinct)
		compiler_refuse(compiler, ast->span, "%s takes one number made of plain aggregates, as in %s(SUM(len))",
				aggregate->name, aggregate->name);
	compiler->scope = scope;
	return aggregate_call(compiler, ast->span, aggregate, argument, NULL);
}

static const struct expr *bind_aggregate(const struct scope *scope, const struct ast *ast,
					 const struct aggregate *aggregate)
{
	struct scope inner = *scope;
	const struct expr *argument = NULL, *filter = NULL;

	if (!scope->aggregates)
		compiler_refuse(scope->compiler, ast->mark, "the aggregate %s cannot stand in %s%s", aggregate->name,
				scope->clause, strcmp(scope->clause, "WHERE") ? "" : "; use HAVING");
	if (aggregate->fold == FOLD_SERIES)
		return bind_series(scope, ast, aggregate);
	inner.clause = "an aggregate";
	inner.alias_count = 0;
	inner.aggregates = false;
	if (ast->count && ast->args[0]->kind != AST_STAR)
		argument = bind_expression(&inner, ast->args[0]);
	if (argument && aggregate->fold == FOLD_COUNT)
		column_use_note(scope, NULL, &(struct exprs){ .items = &argument, .count = 1 });
	if (ast->filter) {
		struct scope filtering = inner;

		filtering.clause = "FILTER";
		filter = bind_condition(&filtering, ast->filter);
	}
	scope->compiler->scope = scope;
	if (aggregate->unit == UNIT_PER_SECOND && !argument)
		return bind_packet_rate(scope, ast, aggregate, filter);
	return add_arguments(&inner, ast, *aggregate_call(scope->compiler, ast->span, aggregate, argument, filter));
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
	const struct expr *known = find_alias(scope, ast);
	const struct aggregate *aggregate = aggregate_named(ast->name);
	int protocol = protocol_number(ast->name, strlen(ast->name));

	if (!known)
		known = lookup_column(scope, ast->qualifier, ast->name, ast->span);
	if (known)
		return known;
	if (!ast->qualifier && aggregate && aggregate->argument == ARGUMENT_NONE)
		return bind_aggregate(scope, ast, aggregate);
	if (ast->qualifier || protocol < 0)
		lookup_refuse(scope, ast);
	return expr_make(scope->compiler, (struct expr){ .kind = EXPR_CONSTANT,
							 .type = TYPE_INT,
							 .unit = UNIT_PROTOCOL,
							 .span = ast->span,
							 .value = value_integer(TYPE_INT, protocol) });
}

static const struct expr *bind_by_kind(const struct scope *scope, const struct ast *ast);

const struct expr *bind_operand(const struct scope *scope, const struct ast *ast)
{
	const struct expr *expr = bind_by_kind(scope, ast);

	function_check_constant(scope->compiler, expr);
	return expr;
}

/* A protocol's name that is not compared with a number is the condition, so that SUM(tcp) counts packets. */
static const struct expr *protocol_as_condition(const struct scope *scope, const struct ast *ast,
						const struct expr *expr)
{
	if (!bind_is_protocol_name(ast, expr) || find_alias(scope, ast) ||
	    !lookup_column(scope, NULL, "proto", ast->span))
		return expr;
	scope->compiler->scope = scope;
	return coerce_condition(scope->compiler, expr, scope->clause);
}

/* Whether a protocol's name among these operands is a condition: it is beside a BOOL, or there is no column to compare
 * its number with. */
static bool compares_conditions(const struct exprs *operands)
{
	bool constant = true;

	for (size_t i = 0; i < operands->count; i++) {
		if (operands->items[i]->type == TYPE_BOOL)
			return true;
		constant &= operands->items[i]->kind == EXPR_CONSTANT;
	}
	return constant;
}

/* The operands of one operator, bound together because the names of flags and protocols depend on the others. */
static struct exprs bind_operands(const struct scope *scope, struct ast *const *asts, size_t count,
				  const struct function *function)
{
	struct exprs operands = { .items = arena_new(scope->compiler->arena, const struct expr *, count),
				  .count = count };
	bool masks = function->comparison || strchr("&|^+-", *function->name), beside_flags = false;
	bool chooses = function->form == FORM_CASE || function == function_named("COALESCE") ||
		       function == function_named("NULLIF");

	for (size_t i = 0; i < count; i++) {
		if (masks && tcp_flags_is_mask(scope, asts[i]))
			continue;
		operands.items[i] = bind_operand(scope, asts[i]);
		beside_flags |= masks && tcp_flags_are(operands.items[i]);
	}
	for (size_t i = 0; i < count; i++) {
		if (!operands.items[i])
			operands.items[i] =
				beside_flags ? tcp_flags_bind_mask(scope, asts[i]) : bind_operand(scope, asts[i]);
		if (beside_flags && operands.items[i]->type == TYPE_BOOL)
			compiler_refuse(scope->compiler, asts[i]->span,
					"%s is true or false, and no set of TCP flags; join flags with |, as in "
					"tcp_flags & (syn|ack)",
					compiler_quote(scope->compiler, asts[i]->span));
	}
	filter_mistakes_refuse(scope, function, asts, &operands);
	if (function->comparison ? compares_conditions(&operands) : !chooses)
		for (size_t i = 0; i < count; i++)
			operands.items[i] = protocol_as_condition(scope, asts[i], operands.items[i]);
	column_use_note(scope, function, &operands);
	scope->compiler->scope = scope;
	return operands;
}

static struct expr bind_arguments(const struct scope *scope, const struct ast *ast, const struct function *function)
{
	return (struct expr){ .span = ast->span,
			      .function = function,
			      .args = bind_operands(scope, ast->args, ast->count, function).items,
			      .count = ast->count };
}

__attribute__((noreturn)) static void refuse_function(const struct scope *scope, const struct ast *ast)
{
	struct suggest suggest = { .typed = ast->name };

	for (const struct aggregate *aggregate = aggregates; aggregate->name; aggregate++)
		suggest_offer(&suggest, aggregate->name);
	for (const struct function *const *table = function_tables; *table; table++)
		for (const struct function *function = *table; function->name; function++)
			if (function->form == FORM_CALL)
				suggest_offer(&suggest, function->name);
	if (suggest.best)
		compiler_refuse(scope->compiler, ast->mark, "unknown function '%s'; did you mean %s?", ast->name,
				suggest.best);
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
	if (ast->filter || ast->distinct)
		compiler_refuse(scope->compiler, ast->filter ? ast->filter->span : ast->span,
				"only an aggregate takes %s", ast->filter ? "a FILTER" : "DISTINCT");
	return function_call(scope->compiler, bind_arguments(scope, ast, function));
}

/* In CASE x WHEN y, x and the ys are the operands of a comparison. */
static const struct expr *bind_case(const struct scope *scope, const struct ast *ast)
{
	struct compiler *compiler = scope->compiler;
	const struct function *equals = function_named("=");
	struct expr call = { .span = ast->span, .function = function_named("CASE"), .count = ast->count };
	size_t whens = ast->count / 2;

	if (!ast->operand)
		return function_call(compiler, bind_arguments(scope, ast, call.function));

	struct ast **compared = arena_new(compiler->arena, struct ast *, 1 + whens);

	compared[0] = ast->operand;
	for (size_t i = 0; i < whens; i++)
		compared[1 + i] = ast->args[2 * i];

	struct exprs operands = bind_operands(scope, compared, 1 + whens, equals);

	call.args = arena_new(compiler->arena, const struct expr *, ast->count);
	for (size_t i = 0; i < whens; i++) {
		struct expr test = { .span = operands.items[1 + i]->span, .function = equals, .count = 2 };

		test.args = arena_new(compiler->arena, const struct expr *, 2);
		test.args[0] = operands.items[0];
		test.args[1] = operands.items[1 + i];
		call.args[2 * i] = host_port_call(compiler, scope->groups, test);
		call.args[2 * i + 1] = bind_operand(scope, ast->args[2 * i + 1]);
	}
	call.args[2 * whens] = bind_operand(scope, ast->args[2 * whens]);
	return function_call(compiler, call);
}

static const struct expr *make_in_query(const struct scope *scope, struct span span, const struct expr *value,
					const struct body *body)
{
	struct compiler *compiler = scope->compiler;
	const struct expr **args = arena_new(compiler->arena, const struct expr *, 2);
	const struct expr *member = value->type == TYPE_IP && body->columns->type == TYPE_PREFIX
					    ? lpm_join_member(compiler, scope->context, value, body)
					    : NULL;

	if (member)
		return member;
	args[0] = value;
	args[1] = expr_input(compiler, 0, body->selects->outputs.items[0]);
	if (type_is_address(value->type) && type_is_address(body->columns->type) && value->type != body->columns->type)
		compiler_refuse(compiler, span,
				"IN (query) finds an IP among IPs, or among the networks of a table as it stands; ALL "
				"JOIN with <<= matches any others");
	coerce_alike(compiler, args, 2, false);
	return expr_make(compiler, (struct expr){ .kind = EXPR_SUBQUERY,
						  .type = TYPE_BOOL,
						  .span = span,
						  .body = body,
						  .args = args,
						  .count = 1 });
}

static const struct expr *bind_in_query(const struct scope *scope, const struct ast *ast)
{
	struct compiler *compiler = scope->compiler;
	const struct expr *value = bind_expression(scope, ast->args[0]);
	const struct body *body = resolve_body(compiler, scope->context, scope->visible, ast->query);

	if (body->count != 1)
		compiler_refuse(compiler, ast->query->span, "IN needs a query of one column, not %zu", body->count);
	if (!host_port_find_ungrouped(scope->groups, value))
		return make_in_query(scope, ast->span, value, body);

	const struct expr *source = make_in_query(scope, ast->span, expr_at_end(compiler, value, false), body);
	const struct expr *destination = make_in_query(scope, ast->span, expr_at_end(compiler, value, true), body);

	return FUNCTION_CALL(compiler, ast->span, "IS TRUE",
			     FUNCTION_CALL(compiler, ast->span, "OR", source, destination));
}

static const struct expr *bind_by_kind(const struct scope *scope, const struct ast *ast)
{
	switch (ast->kind) {
	case AST_LITERAL:
		return expr_constant(scope->compiler, ast->span, ast->value);
	case AST_DURATION:
		return expr_make(scope->compiler,
				 (struct expr){ .kind = EXPR_CONSTANT,
						.type = TYPE_FLOAT,
						.unit = UNIT_SECONDS,
						.span = ast->span,
						.value = value_real((double)ast->value.integer / SECOND) });
	case AST_NAME:
		return bind_name(scope, ast);
	case AST_CALL:
		return bind_call(scope, ast);
	case AST_OPERATOR:
		return host_port_call(scope->compiler, scope->groups,
				      bind_arguments(scope, ast, function_named(ast->name)));
	case AST_IN_QUERY:
		return bind_in_query(scope, ast);
	case AST_CAST:
		return coerce_cast(scope->compiler, ast->span, bind_expression(scope, ast->args[0]), ast->type);
	case AST_CASE:
		return bind_case(scope, ast);
	default:
		compiler_refuse(scope->compiler, ast->span, "* stands only by itself, or in COUNT(*)");
	}
}

const struct expr *bind_expression(const struct scope *scope, const struct ast *ast)
{
	return protocol_as_condition(scope, ast, bind_operand(scope, ast));
}

/* HAVING is not simplified, since its parts must still match the group keys. */
const struct expr *bind_condition(const struct scope *scope, const struct ast *ast)
{
	const struct expr *expr = bind_expression(scope, ast);

	scope->compiler->scope = scope;
	expr = coerce_condition(scope->compiler, expr, scope->clause);
	return scope->aggregates ? expr : logic_as_filter(scope->compiler, expr);
}
