/* Three-valued logic, tests for NULL, and the functions that choose among values. */
#include "cql/plan/expr/logic.h"

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"

static const struct expr *check_conditions(struct compiler *compiler, struct expr *call)
{
	for (size_t i = 0; i < call->count; i++)
		call->args[i] = coerce_condition(compiler, call->args[i], call->function->name);
	call->type = TYPE_BOOL;
	return NULL;
}

/* The variant is the value that decides: FALSE for AND, TRUE for OR. */
static struct value evaluate_connective(const struct expr *call, struct evaluation *evaluation)
{
	struct value result = value_integer(TYPE_BOOL, !call->function->variant);

	for (size_t i = 0; i < call->count; i++) {
		struct value value = expr_evaluate(call->args[i], evaluation);

		if (value.type == TYPE_NULL)
			result = value;
		else if (value.integer == call->function->variant)
			return value;
	}
	return result;
}

/* A NULL holds a zero, so the values alone say which rows are true. Half the sum of two is their AND if it
 * is rounded down, and their OR if up. */
static void apply_connective_batch(const struct expr *call, const struct vector *args, const struct vector *result,
				   size_t count, struct evaluation *evaluation)
{
	const struct vector to = *result;
	int64_t deciding = call->function->variant;
	bool some_null = false;

	(void)evaluation;
	memcpy(to.integers, args->integers, count * sizeof *to.integers);
	memset(to.nulls, false, count);
	for (size_t i = 0; i < call->count; i++) {
		const int64_t *values = args[i].integers;

		some_null = some_null || memchr(args[i].nulls, true, count);
#pragma GCC unroll 4
		for (size_t row = i ? 0 : count; row < count; row++)
			to.integers[row] = (to.integers[row] + values[row] + deciding) >> 1;
	}
	for (size_t row = 0; some_null && row < count; row++) {
		bool decided = false, null = false;

		for (const struct vector *arg = args; arg < args + call->count; arg++) {
			decided |= !arg->nulls[row] & (arg->integers[row] == deciding);
			null |= arg->nulls[row];
		}
		to.nulls[row] = null && !decided;
	}
}

static struct lowered lower_connective(struct arena *arena, const struct expr *call)
{
	bool any = call->function->variant, always_known = true;
	const struct term *yes = term_constant(arena, !any), *no = term_constant(arena, any);

	for (size_t i = 0; i < call->count; i++) {
		const struct lowered *operand = call->args[i]->lowered;

		yes = term_binary(arena, any ? TERM_EITHER : TERM_BOTH, yes, operand->words[0]);
		no = term_binary(arena, any ? TERM_BOTH : TERM_EITHER, no, operand->no);
		always_known &= term_is(operand->known, 1);
	}
	return always_known ? lowered_test(arena, term_constant(arena, 1), yes) : lowered_bool(arena, yes, no);
}

static struct value apply_not(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	(void)call, (void)evaluation;
	return value_integer(TYPE_BOOL, !args[0].integer);
}

static void apply_not_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			    size_t count, struct evaluation *evaluation)
{
	(void)call, (void)evaluation;
	memcpy(result->nulls, args->nulls, count);
	for (size_t row = 0; row < count; row++)
		result->integers[row] = !args->nulls[row] & !args->integers[row];
}

static struct lowered lower_not(struct arena *arena, const struct expr *call)
{
	const struct lowered *operand = call->args[0]->lowered;

	(void)arena;
	return (struct lowered){ .known = operand->known, .words = { operand->no }, .no = operand->words[0] };
}

enum { IS_FALSE, IS_TRUE, IS_NULL };

static const struct expr *check_is_null(struct compiler *compiler, struct expr *call)
{
	(void)compiler;
	call->type = TYPE_BOOL;
	return NULL;
}

static struct value evaluate_is(const struct expr *call, struct evaluation *evaluation)
{
	struct value value = expr_evaluate(call->args[0], evaluation);
	int wanted = call->function->variant;

	return value_integer(TYPE_BOOL, value.type == TYPE_NULL ? wanted == IS_NULL
								: wanted != IS_NULL && value.integer == wanted);
}

static void apply_is_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			   size_t count, struct evaluation *evaluation)
{
	int variant = call->function->variant;

	(void)evaluation;
	memset(result->nulls, false, count);
	for (size_t row = 0; row < count; row++)
		result->integers[row] = variant == IS_NULL
						? args->nulls[row]
						: !args->nulls[row] & (args->integers[row] == (variant == IS_TRUE));
}

static struct lowered lower_is(struct arena *arena, const struct expr *call)
{
	const struct lowered *operand = call->args[0]->lowered;
	int wanted = call->function->variant;

	return lowered_test(arena, term_constant(arena, 1),
			    wanted == IS_NULL   ? term_not(arena, operand->known)
			    : wanted == IS_TRUE ? operand->words[0]
						: operand->no);
}

/* The arguments are a condition and a result for each WHEN, and then the ELSE. */
static const struct expr *check_case(struct compiler *compiler, struct expr *call)
{
	size_t whens = call->count / 2;
	const struct expr **results = arena_new(compiler->arena, const struct expr *, whens + 1);

	for (size_t i = 0; i < whens; i++) {
		call->args[2 * i] = coerce_condition(compiler, call->args[2 * i], "WHEN");
		results[i] = call->args[2 * i + 1];
	}
	results[whens] = call->args[2 * whens];
	call->unit = common_unit(results, whens + 1);
	call->type = coerce_alike(compiler, results, whens + 1, false);
	for (size_t i = 0; i <= whens; i++)
		call->args[2 * i + (i < whens)] = results[i];
	return NULL;
}

static struct value evaluate_case(const struct expr *call, struct evaluation *evaluation)
{
	for (size_t i = 0; i + 1 < call->count; i += 2)
		if (expr_test(call->args[i], evaluation))
			return expr_evaluate(call->args[i + 1], evaluation);
	return expr_evaluate(call->args[call->count - 1], evaluation);
}

/* Each row takes the value of the argument that `chosen` names. */
static void take_chosen(const struct vector *args, const uint8_t *chosen, const struct vector *result, size_t count)
{
	for (size_t row = 0; row < count; row++) {
		const struct vector *arg = &args[chosen[row]];

		result->nulls[row] = arg->nulls[row];
		if (!type_is_wide(result->type))
			result->integers[row] = arg->integers[row];
		else
			result->values[row] = arg->type == TYPE_NULL ? (struct value){ 0 } : arg->values[row];
	}
}

static void apply_case_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			     size_t count, struct evaluation *evaluation)
{
	uint8_t chosen[BATCH_ROWS];

	(void)evaluation;
	memset(chosen, (int)call->count - 1, count);
	for (size_t i = call->count - 1; i > 0; i -= 2) {
		const int64_t *tests = args[i - 2].integers;

		for (size_t row = 0; row < count; row++)
			chosen[row] ^= (chosen[row] ^ (i - 1)) & -(size_t)tests[row];
	}
	take_chosen(args, chosen, result, count);
}

static struct lowered lower_case(struct arena *arena, const struct expr *call)
{
	struct lowered result = *call->args[call->count - 1]->lowered;

	for (size_t i = call->count - 1; i > 0; i -= 2)
		result = lowered_choose(arena, call->type, call->args[i - 2]->lowered->words[0],
					call->args[i - 1]->lowered, &result);
	return result;
}

static const struct expr *check_coalesce(struct compiler *compiler, struct expr *call)
{
	call->unit = common_unit(call->args, call->count);
	call->type = coerce_alike(compiler, call->args, call->count, false);
	return NULL;
}

static struct value evaluate_coalesce(const struct expr *call, struct evaluation *evaluation)
{
	struct value value = { 0 };

	for (size_t i = 0; i < call->count && value.type == TYPE_NULL; i++)
		value = expr_evaluate(call->args[i], evaluation);
	return value;
}

static void apply_coalesce_batch(const struct expr *call, const struct vector *args, const struct vector *result,
				 size_t count, struct evaluation *evaluation)
{
	uint8_t chosen[BATCH_ROWS];

	(void)evaluation;
	memset(chosen, (int)call->count - 1, count);
	for (size_t i = call->count - 1; i-- > 0;)
		for (size_t row = 0; row < count; row++)
			chosen[row] ^= (chosen[row] ^ i) & ((size_t)args[i].nulls[row] - 1);
	take_chosen(args, chosen, result, count);
}

static struct lowered lower_coalesce(struct arena *arena, const struct expr *call)
{
	struct lowered result = *call->args[call->count - 1]->lowered;

	for (size_t i = call->count - 1; i > 0; i--) {
		const struct lowered *first = call->args[i - 1]->lowered;
		const struct term *known = term_binary(arena, TERM_EITHER, first->known, result.known);

		result = lowered_choose(arena, call->type, first->known, first, &result);
		result.known = known;
	}
	return result;
}

static const struct expr *check_nullif(struct compiler *compiler, struct expr *call)
{
	const struct expr *equal = FUNCTION_CALL(compiler, call->span, "=", call->args[0], call->args[1]);
	const struct expr *null = expr_constant(compiler, call->span, (struct value){ 0 });

	return FUNCTION_CALL(compiler, call->span, "CASE", equal, null, call->args[0]);
}

const struct function logic_functions[] = {
	{ .name = "AND",
	  .form = FORM_INFIX,
	  .least = 1,
	  .most = 0,
	  .check = check_conditions,

	  .evaluate = evaluate_connective,
	  .lower = lower_connective,
	  .variant = false,
	  .apply_batch = apply_connective_batch },
	{ .name = "OR",
	  .form = FORM_INFIX,
	  .least = 1,
	  .most = 0,
	  .check = check_conditions,

	  .evaluate = evaluate_connective,
	  .lower = lower_connective,
	  .variant = true,
	  .apply_batch = apply_connective_batch },
	{ .name = "NOT",
	  .form = FORM_PREFIX,
	  .least = 1,
	  .most = 1,
	  .check = check_conditions,
	  .apply = apply_not,
	  .lower = lower_not,
	  .apply_batch = apply_not_batch },
	{ .name = "IS TRUE",
	  .form = FORM_POSTFIX,
	  .least = 1,
	  .most = 1,
	  .check = check_conditions,

	  .evaluate = evaluate_is,
	  .lower = lower_is,
	  .apply_batch = apply_is_batch,
	  .batch_takes_wide = true,
	  .variant = IS_TRUE },
	{ .name = "IS FALSE",
	  .form = FORM_POSTFIX,
	  .least = 1,
	  .most = 1,
	  .check = check_conditions,

	  .evaluate = evaluate_is,
	  .lower = lower_is,
	  .apply_batch = apply_is_batch,
	  .batch_takes_wide = true,
	  .variant = IS_FALSE },
	{ .name = "IS NULL",
	  .form = FORM_POSTFIX,
	  .least = 1,
	  .most = 1,
	  .check = check_is_null,

	  .evaluate = evaluate_is,
	  .lower = lower_is,
	  .apply_batch = apply_is_batch,
	  .batch_takes_wide = true,
	  .variant = IS_NULL,
	  .comparison = true },
	{ .name = "CASE",
	  .form = FORM_CASE,
	  .least = 3,
	  .most = 0,
	  .check = check_case,

	  .evaluate = evaluate_case,
	  .lower = lower_case,
	  .apply_batch = apply_case_batch,
	  .batch_takes_wide = true },
	{ .name = "COALESCE",
	  .form = FORM_CALL,
	  .least = 1,
	  .most = 0,
	  .check = check_coalesce,

	  .evaluate = evaluate_coalesce,
	  .lower = lower_coalesce,
	  .apply_batch = apply_coalesce_batch,
	  .batch_takes_wide = true },
	{ .name = "NULLIF", .form = FORM_CALL, .least = 2, .most = 2, .check = check_nullif },
	{ 0 },
};

/* The same as the IS TRUE that a user types. It is a separate entry so that the two can be told apart. */
static const struct function never_null = { .name = "IS TRUE",
					    .form = FORM_POSTFIX,
					    .least = 1,
					    .most = 1,
					    .check = check_conditions,
					    .evaluate = evaluate_is,
					    .lower = lower_is,
					    .apply_batch = apply_is_batch,
					    .batch_takes_wide = true,
					    .variant = IS_TRUE };

const struct expr *logic_never_null(struct compiler *compiler, const struct expr *condition)
{
	const struct expr **args = arena_new(compiler->arena, const struct expr *, 1);

	args[0] = condition;
	return function_call(
		compiler, (struct expr){ .span = condition->span, .function = &never_null, .args = args, .count = 1 });
}

static bool is_connective(const struct expr *expr)
{
	return expr->kind == EXPR_CALL && expr->function->evaluate == evaluate_connective;
}

static const struct expr *replace_never_null(struct rewriter *rewriter, const struct expr *expr)
{
	(void)rewriter;
	if (is_connective(expr))
		return NULL;
	return expr->kind == EXPR_CALL && expr->function == &never_null ? expr->args[0] : expr;
}

const struct expr *logic_as_filter(struct compiler *compiler, const struct expr *condition)
{
	return expr_rewrite(&(struct rewriter){ .compiler = compiler, .replace = replace_never_null }, condition);
}

/* Whether a call takes NULL as FALSE in that argument. */
static bool filters_by(const struct expr *call, size_t argument, bool filter)
{
	if (call->kind != EXPR_CALL)
		return false;
	if (call->function->form == FORM_CASE)
		return argument % 2 == 0 && argument + 1 < call->count;
	return is_connective(call) ? filter
				   : call->function->evaluate == evaluate_is && call->function->variant == IS_TRUE;
}

bool logic_shows_null_as_false(const struct expr *expr, bool filter)
{
	if (!expr)
		return false;
	if (expr->kind == EXPR_CALL && expr->function == &never_null && !filter)
		return true;
	for (size_t i = 0; i < expr->count; i++)
		if (logic_shows_null_as_false(expr->args[i], filters_by(expr, i, filter)))
			return true;
	return false;
}
