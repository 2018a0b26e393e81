#include "cql/plan/expr/function.h"

#include <math.h>
#include <string.h>

const struct function *const function_tables[] = { arithmetic_functions, logic_functions,      comparison_functions,
						   address_functions,    conversion_functions, NULL };

const struct function *function_named(const char *name)
{
	for (const struct function *const *table = function_tables; *table; table++)
		for (const struct function *function = *table; function->name; function++)
			if (!strcasecmp(name, function->name))
				return function;
	return NULL;
}

static void check_count(struct compiler *compiler, const struct expr *call)
{
	const struct function *function = call->function;

	if (call->count >= function->least && (!function->most || call->count <= function->most))
		return;
	if (function->least == function->most || !function->most)
		compiler_refuse(compiler, call->span, "%s takes %s%zu argument%s, not %zu", function->name,
				function->most ? "" : "at least ", function->least, function->least == 1 ? "" : "s",
				call->count);
	compiler_refuse(compiler, call->span, "%s takes %zu or %zu arguments, not %zu", function->name, function->least,
			function->most, call->count);
}

static bool is_over_constants(const struct expr *call)
{
	for (size_t i = 0; i < call->count; i++)
		if (call->args[i]->kind != EXPR_CONSTANT)
			return false;
	return call->kind == EXPR_CALL;
}

void function_check_constant(struct compiler *compiler, const struct expr *expr)
{
	struct evaluation evaluation = { .error = compiler->error, .texts = compiler->arena };

	if (is_over_constants(expr))
		function_evaluate(expr, &evaluation);
	if (!evaluation.failed)
		return;
	compiler->error->kind = ERROR_USAGE;
	compiler_abandon(compiler);
}

/* Computes a call of constants now. If that fails it stays a call: the constants may come from a view, in a branch that
 * is never taken. */
static const struct expr *fold(struct compiler *compiler, const struct expr *call)
{
	struct error ignored;
	struct evaluation evaluation = { .error = &ignored, .texts = compiler->arena };

	if (!is_over_constants(call))
		return call;

	struct value value = function_evaluate(call, &evaluation);

	if (evaluation.failed && compiler->arena->starved)
		longjmp(*compiler->arena->exhausted, 1);
	if (evaluation.failed)
		return call;
	return expr_make(compiler, (struct expr){ .kind = EXPR_CONSTANT,
						  .type = call->type,
						  .unit = call->unit,
						  .span = call->span,
						  .value = value });
}

const struct expr *function_call(struct compiler *compiler, struct expr call)
{
	call.kind = EXPR_CALL;
	check_count(compiler, &call);

	const struct expr *replacement = call.function->check(compiler, &call);

	return replacement ? replacement : fold(compiler, expr_make(compiler, call));
}

const struct expr *function_call_named(struct compiler *compiler, struct span span, const char *name,
				       const struct expr *const *args, size_t count)
{
	struct expr call = { .span = span, .function = function_named(name), .count = count };

	call.args = arena_new(compiler->arena, const struct expr *, count);
	for (size_t i = 0; i < count; i++)
		call.args[i] = args[i];
	return function_call(compiler, call);
}

struct value function_evaluate(const struct expr *call, struct evaluation *evaluation)
{
	struct value args[STRICT_ARGUMENT_LIMIT];

	if (call->function->evaluate)
		return call->function->evaluate(call, evaluation);
	for (size_t i = 0; i < call->count; i++) {
		args[i] = expr_evaluate(call->args[i], evaluation);
		if (args[i].type == TYPE_NULL)
			return args[i];
	}
	return call->function->apply(call, args, evaluation);
}

char *evaluation_text(struct evaluation *evaluation, size_t size)
{
	char *text = arena_try_allocate(evaluation->texts, size);

	if (!text && !evaluation->failed)
		evaluation->failed = !error_no_memory(evaluation->error);
	return text;
}

struct value evaluation_fail(struct evaluation *evaluation, const struct expr *expr, const char *message)
{
	if (!evaluation->failed) {
		error_at(evaluation->error, expr->span, "%s", message);
		evaluation->error->kind = ERROR_RUNTIME;
	}
	evaluation->failed = true;
	return (struct value){ 0 };
}

struct value evaluation_overflow(struct evaluation *evaluation, const struct expr *expr)
{
	return evaluation_fail(evaluation, expr,
			       expr->type == TYPE_INT    ? "overflow: the result does not fit an INT's 64 bits"
			       : expr->type == TYPE_TIME ? "overflow: a TIME lies between the years 1678 and 2261"
							 : "overflow: the result is too large for a FLOAT");
}

struct value evaluation_real(struct evaluation *evaluation, const struct expr *expr, double real)
{
	return isfinite(real) ? value_real(real + 0.0) : evaluation_overflow(evaluation, expr);
}

const struct expr *exprs_all(struct compiler *compiler, const struct exprs *conditions)
{
	return conditions->count ? function_call_named(compiler, conditions->items[0]->span, "AND", conditions->items,
						       conditions->count)
				 : NULL;
}

void conjuncts_add(struct compiler *compiler, struct exprs *conjuncts, const struct expr *condition)
{
	if (condition->kind == EXPR_CALL && condition->function == function_named("AND"))
		for (size_t i = 0; i < condition->count; i++)
			conjuncts_add(compiler, conjuncts, condition->args[i]);
	else if (!expr_is_true(condition))
		exprs_add(compiler, conjuncts, condition);
}
