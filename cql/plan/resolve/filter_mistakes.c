#include "cql/plan/resolve/filter_mistakes.h"

#include <linux/if_ether.h>
#include <string.h>

#include "cql/plan/expr/function.h"
#include "cql/plan/expr/tcp_flags.h"
#include "cql/plan/resolve/column_use.h"

#define refuse(compiler, typed, advice)                                                                                \
	compiler_refuse(compiler, (typed)->span, "%s " advice, compiler_quote(compiler, (typed)->span))

static bool is_operator(const struct ast *typed, const char *name)
{
	return typed->kind == AST_OPERATOR && !strcmp(typed->name, name);
}

static bool is_constant(const struct expr *expr, int64_t number)
{
	return expr->kind == EXPR_CONSTANT && expr->value.type == TYPE_INT && expr->value.integer == number;
}

/* A number in a packet's headers, or a file's column of that name. */
static bool is_header_field(const struct expr *expr)
{
	return expr->type == TYPE_INT &&
	       (expr->kind == EXPR_END || (expr->kind == EXPR_COLUMN && column_named(expr->column->name)));
}

static bool is_column(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_COLUMN && column_named(expr->column->name) == column_named(name);
}

static bool joins_literals(const struct ast *typed, const char *name)
{
	return is_operator(typed, name) && typed->count == 2 && typed->args[1]->kind == AST_LITERAL &&
	       (typed->args[0]->kind == AST_LITERAL || joins_literals(typed->args[0], name));
}

/* Checks `subject = other`. */
static void check_equality(const struct scope *scope, const struct ast *typed_subject, const struct expr *subject,
			   const struct ast *typed, const struct expr *other)
{
	struct compiler *compiler = scope->compiler;
	bool number = other->kind == EXPR_CONSTANT && other->value.type == TYPE_INT;

	if (is_header_field(subject) && number && joins_literals(typed, "-") && other->value.integer < 0)
		refuse(compiler, typed, "is a subtraction; for a range write BETWEEN a AND b");
	if (is_header_field(subject) && number && joins_literals(typed, "|") && !tcp_flags_are(subject))
		refuse(compiler, typed, "joins bits; for several values write IN (a, b)");
	if (is_header_field(subject) && !is_column(subject, "proto") && bind_is_protocol_name(typed, other))
		refuse(compiler, typed, "is an IP protocol; write it alone, or compare it with proto");
	if (is_header_field(subject) && is_column(subject, "ether_type") &&
	    (is_constant(other, 800) || is_constant(other, 806) || is_constant(other, 8100)))
		refuse(compiler, typed, "is read as a decimal number; write EtherTypes in hexadecimal, as in 0x0800");
	if (subject->unit == UNIT_PROTOCOL && subject->kind != EXPR_CONSTANT && other->type == TYPE_BOOL)
		refuse(compiler, typed, "is true or false, and no protocol; for several write IN (tcp, udp)");
	if (subject->unit == UNIT_PROTOCOL &&
	    (is_constant(other, ETH_P_IP) || is_constant(other, ETH_P_ARP) || is_constant(other, ETH_P_IPV6)))
		refuse(compiler, typed, "is an EtherType, and no IP protocol; compare it with ether_type");
	if (bind_is_protocol_name(typed_subject, subject) && number && !is_constant(other, 0) && !is_constant(other, 1))
		refuse(compiler, typed_subject, "is true or false; for one of its ports write AND port = n");
	if (is_constant(other, 1) && tcp_flags_are(subject) && is_operator(typed_subject, "&") &&
	    tcp_flags_is_mask(scope, typed_subject->args[1]) && subject->kind == EXPR_CALL &&
	    !(subject->args[1]->value.integer & 1))
		refuse(compiler, typed_subject, "keeps those flags' bits, and is never 1; compare it with != 0");
}

/* Checks `a & b`. `syn & port = 443` and `port = 443 & syn` would take the lowest bit of a number. */
static void check_mask(const struct scope *scope, struct ast *const *typed, const struct exprs *operands)
{
	const struct expr *left = operands->items[0], *right = operands->items[1];

	for (size_t i = 0; i < 2; i++)
		if (operands->items[i]->type == TYPE_BOOL &&
		    (is_header_field(operands->items[!i]) ||
		     (typed[!i]->kind == AST_LITERAL && typed[!i]->value.type == TYPE_INT &&
		      typed[!i]->value.integer > 1)))
			refuse(scope->compiler, typed[i],
			       "is true or false, and has no bits; join conditions with AND and OR");
	if (is_operator(typed[0], "&") && left->kind == EXPR_CALL && tcp_flags_are(left) &&
	    tcp_flags_is_mask(scope, typed[0]->args[1]) && tcp_flags_is_mask(scope, typed[1]) &&
	    !(left->args[1]->value.integer & right->value.integer))
		refuse(scope->compiler, typed[1], TCP_FLAGS_DISJOINT);
}

static void check_time(const struct scope *scope, const struct expr *subject, const struct ast *typed)
{
	if (subject->type == TYPE_TIME && column_use_bit_of(scope, subject) && typed->kind == AST_LITERAL &&
	    typed->value.type == TYPE_INT && typed->value.integer >= 1970 && typed->value.integer < 2200)
		refuse(scope->compiler, typed,
		       "would be seconds since 1970; for the year, write its first day, as in '2026-01-01'");
}

void filter_mistakes_refuse(const struct scope *scope, const struct function *function, struct ast *const *typed,
			    const struct exprs *operands)
{
	struct compiler *compiler = scope->compiler;
	bool equality = !strcmp(function->name, "=") || !strcmp(function->name, "!=") || !strcmp(function->name, "IN");

	for (size_t i = 0; i < operands->count; i++) {
		if (bind_is_protocol_name(typed[i], operands->items[i]) && strchr("&|^", *function->name))
			refuse(compiler, typed[i],
			       "is a protocol, and has no bits; join conditions with AND and OR, and protocols with IN "
			       "(tcp, udp)");
		if (bind_is_protocol_name(typed[i], operands->items[i]) && function == function_named("IS NULL"))
			refuse(compiler, typed[i], "is true or false, and never NULL; write it alone, or after NOT");
		if (i && equality)
			check_equality(scope, typed[0], operands->items[0], typed[i], operands->items[i]);
		if (i && function->comparison)
			check_time(scope, operands->items[0], typed[i]);
	}
	if (!strcmp(function->name, "&"))
		check_mask(scope, typed, operands);
}
