#include "cql/plan/slips.h"

#include <linux/if_ether.h>
#include <string.h>

#include "cql/plan/function.h"
#include "cql/plan/tcp_flags.h"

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

static bool is_port(const struct expr *expr)
{
	const struct column *column = expr->kind == EXPR_COLUMN ? column_named(expr->column->name) : NULL;

	if (expr->kind == EXPR_END)
		return expr->end == end_column_named("port");
	return column == column_named("src_port") || column == column_named("dst_port");
}

/* `other` is tested for being equal to `subject`. */
static void check_equality(const struct scope *scope, const struct ast *typed_subject, const struct expr *subject,
			   const struct ast *typed, const struct expr *other)
{
	struct compiler *compiler = scope->compiler;
	bool number = other->kind == EXPR_CONSTANT && other->value.type == TYPE_INT;

	if (is_port(subject) && number && is_operator(typed, "-") && other->value.integer < 0)
		refuse(compiler, typed, "is a subtraction; for a range of ports write BETWEEN a AND b");
	if (is_port(subject) && number && is_operator(typed, "|"))
		refuse(compiler, typed, "joins bits; for several ports write IN (a, b)");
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

void slips_refuse(const struct scope *scope, const struct function *function, struct ast *const *typed,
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
	}
}
