#include "cql/plan/expr/coerce.h"

#include <string.h>

#include "cql/plan/expr/function.h"
#include "cql/plan/expr/logic.h"
#include "cql/plan/expr/time_constants.h"
#include "cql/plan/resolve/bind.h"
#include "cql/types/ip_protocol.h"

const struct expr *coerce_literal(struct compiler *compiler, const struct expr *text, enum type type)
{
	const char *bytes = text->value.text.bytes;
	size_t length = text->value.text.length;
	struct value value;

	if (type == TYPE_TIME)
		return time_constant_read(compiler, text);
	if (!value_parse(type, bytes, length, &value))
		compiler_refuse(compiler, text->span, "%s is not a valid %s", compiler_quote(compiler, text->span),
				type_name(type));
	return expr_constant(compiler, text->span, value);
}

const struct expr *coerce_cast(struct compiler *compiler, struct span span, const struct expr *expr, enum type type)
{
	const struct expr **args = arena_new(compiler->arena, const struct expr *, 1);

	args[0] = expr;
	return function_call(
		compiler,
		(struct expr){
			.type = type, .span = span, .function = function_named("CAST"), .args = args, .count = 1 });
}

static bool widens(enum type from, enum type to)
{
	return from == to || from == TYPE_NULL || (from == TYPE_BOOL && type_is_number(to)) ||
	       (from == TYPE_INT && to == TYPE_FLOAT) || (from == TYPE_IP && to == TYPE_PREFIX) ||
	       (type_is_number(from) && to == TYPE_TIME);
}

const struct expr *coerce(struct compiler *compiler, const struct expr *expr, enum type type, const char *user)
{
	if (!widens(expr->type, type) && !expr_is_literal(expr))
		compiler_refuse(compiler, expr->span, "%s needs %s here, but %s is %s", user, type_name(type),
				compiler_quote(compiler, expr->span), type_name(expr->type));
	return coerce_cast(compiler, expr->span, type == TYPE_TIME ? time_constant_from_number(compiler, expr) : expr,
			   type);
}

const struct expr *coerce_condition(struct compiler *compiler, const struct expr *expr, const char *user)
{
	if (expr->kind == EXPR_CONSTANT && expr->unit == UNIT_PROTOCOL)
		return logic_never_null(compiler, FUNCTION_CALL(compiler, expr->span, "=",
								bind_implied(compiler, "proto", expr->span), expr));
	/* No other number is a condition, or `port = 80 OR 443` would be true of every packet. */
	if (expr->kind == EXPR_CALL && expr->function == function_named("&"))
		return logic_never_null(compiler, coerce_cast(compiler, expr->span, expr, TYPE_BOOL));
	if (expr->type != TYPE_BOOL && expr->type != TYPE_NULL)
		compiler_refuse(compiler, expr->span, "%s needs a condition, but %s is %s; compare it with something",
				user, compiler_quote(compiler, expr->span), type_name(expr->type));
	return coerce(compiler, expr, TYPE_BOOL, user);
}

const struct expr *coerce_number(struct compiler *compiler, const struct expr *expr, const char *user)
{
	if (!widens(expr->type, TYPE_FLOAT))
		compiler_refuse(compiler, expr->span, "%s needs a number, but %s is %s", user,
				compiler_quote(compiler, expr->span), type_name(expr->type));
	return expr->type == TYPE_FLOAT ? expr : coerce(compiler, expr, TYPE_INT, user);
}

const struct expr *coerce_address(struct compiler *compiler, const struct expr *expr, const char *user)
{
	if (expr->kind == EXPR_COLUMN && expr->type == TYPE_TEXT && expr->column->coding == CODING_NONE)
		compiler_refuse(compiler, expr->span,
				"%s needs an IP or a PREFIX, but many of the values of %s are neither; declare it with "
				"CREATE STREAM to have their lines named",
				user, expr->column->name);
	bool prefix = expr->type == TYPE_PREFIX ||
		      (expr_is_literal(expr) && memchr(expr->value.text.bytes, '/', expr->value.text.length));

	return coerce(compiler, expr, prefix ? TYPE_PREFIX : TYPE_IP, user);
}

enum unit common_unit(const struct expr *const *exprs, size_t count)
{
	enum unit unit = UNIT_NONE;
	bool seen = false;

	for (size_t i = 0; i < count; i++) {
		if (exprs[i]->kind == EXPR_CONSTANT && exprs[i]->unit == UNIT_NONE)
			continue;
		if (seen && exprs[i]->unit != unit)
			return UNIT_NONE;
		unit = exprs[i]->unit;
		seen = true;
	}
	return unit;
}

/* Some tables of ranges give IPv4 addresses as numbers. */
static const char *cast_hint(const struct expr *a, const struct expr *b)
{
	const struct expr *number = a->type == TYPE_IP ? b : b->type == TYPE_IP ? a : NULL;

	return number && number->type == TYPE_INT && number->kind == EXPR_COLUMN
		       ? "; for an IPv4 address as a number, write CAST(address AS INT)"
		       : "";
}

/* Quoted text does not decide the type: it is read as the type of the values beside it. */
static enum type common_type(struct compiler *compiler, const struct expr *const *exprs, size_t count)
{
	const struct expr *widest = NULL;
	enum type otherwise = TYPE_NULL;

	for (size_t i = 0; i < count; i++) {
		const struct expr *expr = exprs[i];

		if (expr_is_literal(expr))
			otherwise = TYPE_TEXT;
		else if (expr->type != TYPE_NULL && (!widest || widens(widest->type, expr->type)))
			widest = expr;
		else if (widest && !widens(expr->type, widest->type))
			compiler_refuse(compiler, expr->span, "%s is %s, which does not go with %s (%s)%s",
					compiler_quote(compiler, expr->span), type_name(expr->type),
					compiler_quote(compiler, widest->span), type_name(widest->type),
					cast_hint(expr, widest));
	}
	return widest ? widest->type : otherwise;
}

static const struct expr *read_protocol(struct compiler *compiler, const struct expr *expr)
{
	int number = expr_is_literal(expr) ? protocol_number(expr->value.text.bytes, expr->value.text.length) : -1;

	return number < 0 ? expr : expr_constant(compiler, expr->span, value_integer(TYPE_INT, number));
}

/* Refuses comparisons that are valid, but would silently mean something else. */
static void refuse_likely_mistakes(struct compiler *compiler, const struct expr *first, const struct expr *other)
{
	if (other->kind == EXPR_CONSTANT && other->unit == UNIT_SECONDS &&
	    (first->unit == UNIT_BYTES || first->unit == UNIT_COUNT))
		compiler_refuse(compiler, other->span, "%s is a duration, and %s is not; write the number out",
				compiler_quote(compiler, other->span), compiler_quote(compiler, first->span));
	if (first->kind == EXPR_COLUMN && first->column->coding == CODING_DIRECTION && expr_is_literal(other) &&
	    value_compare(&other->value,
			  &(struct value){ .type = TYPE_TEXT, .text = { .bytes = "in", .length = 2 } }) &&
	    value_compare(&other->value, &(struct value){ .type = TYPE_TEXT, .text = { .bytes = "out", .length = 3 } }))
		compiler_refuse(compiler, other->span, "a direction is 'in' or 'out'");
}

enum type coerce_alike(struct compiler *compiler, const struct expr **exprs, size_t count, bool to_compare)
{
	const char *user = to_compare ? "the comparison" : "the result";
	enum type type = common_type(compiler, exprs, count);
	bool protocol = common_unit(exprs, count) == UNIT_PROTOCOL;

	for (size_t i = 0; i < count; i++) {
		const struct expr *expr = protocol ? read_protocol(compiler, exprs[i]) : exprs[i];

		if (to_compare)
			refuse_likely_mistakes(compiler, exprs[0], expr);
		if (to_compare && type_is_address(type))
			exprs[i] = coerce_address(compiler, expr, user);
		else if (to_compare && type == TYPE_FLOAT && expr->type == TYPE_INT)
			exprs[i] = expr;
		else
			exprs[i] = coerce(compiler, expr, type, user);
	}
	return type;
}
