/* Arithmetic on numbers and times, and the bit operators. */
#include <math.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/plan/expr/strict_batch.h"
#include "cql/types/time_parse.h"

static enum unit arithmetic_unit(const struct expr *call)
{
	const struct expr *a = call->args[0], *b = call->args[1];
	enum unit unit = common_unit(call->args, 2);
	bool amount = unit != UNIT_PROTOCOL && unit != UNIT_ETHER_TYPE && unit != UNIT_TCP_FLAGS;

	if (call->function->variant == TERM_DIVIDE && a->unit == UNIT_BYTES && b->unit == UNIT_COUNT)
		return UNIT_BYTES;
	/* The unit after scaling is unknown: `len * 8` is not bytes. */
	return amount && (call->function->variant == TERM_ADD || call->function->variant == TERM_SUBTRACT) ? unit
													   : UNIT_NONE;
}

static const struct expr *check_time_arithmetic(struct compiler *compiler, struct expr *call)
{
	const struct expr **args = call->args;
	const char *name = call->function->name;

	if (call->function->variant == TERM_ADD && args[1]->type == TYPE_TIME && args[0]->type != TYPE_TIME)
		return FUNCTION_CALL(compiler, call->span, name, args[1], args[0]);
	args[0] = coerce(compiler, args[0], TYPE_TIME, name);
	if (call->function->variant == TERM_SUBTRACT && (args[1]->type == TYPE_TIME || expr_is_literal(args[1]))) {
		args[1] = coerce(compiler, args[1], TYPE_TIME, name);
		call->type = TYPE_FLOAT;
		call->unit = UNIT_SECONDS;
	} else {
		args[1] = coerce_number(compiler, args[1], name);
		call->type = TYPE_TIME;
	}
	return NULL;
}

static const struct expr *check_arithmetic(struct compiler *compiler, struct expr *call)
{
	const struct expr **args = call->args;
	enum term_op op = call->function->variant;

	if (op == TERM_DIVIDE && (type_is_address(args[0]->type) || expr_is_literal(args[0])))
		return FUNCTION_CALL(compiler, call->span, "NET", args[0], args[1]);
	if (op == TERM_ADD || op == TERM_SUBTRACT)
		if (args[0]->type == TYPE_TIME || args[1]->type == TYPE_TIME || expr_is_literal(args[0]))
			return check_time_arithmetic(compiler, call);
	args[0] = coerce_number(compiler, args[0], call->function->name);
	args[1] = coerce_number(compiler, args[1], call->function->name);
	call->type = args[0]->type == TYPE_FLOAT || args[1]->type == TYPE_FLOAT ? TYPE_FLOAT : TYPE_INT;
	call->unit = arithmetic_unit(call);
	return NULL;
}

static struct value apply_to_time(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	if (args[1].type == TYPE_TIME)
		return value_real((double)((__int128)args[0].integer - args[1].integer) / SECOND);

	long double seconds = args[1].type == TYPE_FLOAT ? args[1].real : (long double)args[1].integer;
	long double step = roundl(seconds * SECOND);
	long double moment = args[0].integer + (call->function->variant == TERM_ADD ? step : -step);

	if (fabsl(moment) > INT64_MAX)
		return evaluation_overflow(evaluation, call);
	return value_integer(TYPE_TIME, (int64_t)moment);
}

static bool divides(enum term_op op)
{
	return op == TERM_DIVIDE || op == TERM_MODULO;
}

/* A divisor is not 0, here or in the next. */
static inline double compute_real(enum term_op op, double a, double b)
{
	switch (op) {
	case TERM_ADD:
		return a + b;
	case TERM_SUBTRACT:
		return a - b;
	case TERM_MULTIPLY:
		return a * b;
	case TERM_DIVIDE:
		return a / b;
	default:
		return fmod(a, b);
	}
}

/* With this, multiplying divides any number of 32 bits exactly by one that is constant and has no more. Else it is 0.
 */
static uint64_t reciprocal_of(const struct expr *divisor)
{
	int64_t number = divisor->kind == EXPR_CONSTANT && divisor->value.type == TYPE_INT ? divisor->value.integer : 0;

	return number > 1 && number <= UINT32_MAX ? UINT64_MAX / (uint64_t)number + 1 : 0;
}

/* False if it overflows. `reciprocal` is that of `b`, or 0. */
static inline bool compute_integer(enum term_op op, int64_t a, int64_t b, uint64_t reciprocal, int64_t *result)
{
	switch (op) {
	case TERM_ADD:
		return !__builtin_add_overflow(a, b, result);
	case TERM_SUBTRACT:
		return !__builtin_sub_overflow(a, b, result);
	case TERM_MULTIPLY:
		return !__builtin_mul_overflow(a, b, result);
	default:
		if (reciprocal && (uint64_t)a <= UINT32_MAX) {
			int64_t quotient = (int64_t)((unsigned __int128)reciprocal * (uint64_t)a >> 64);

			*result = op == TERM_DIVIDE ? quotient : a - quotient * b;
		} else if (b != -1) {
			*result = op == TERM_DIVIDE ? a / b : a % b;
		} else {
			return !__builtin_sub_overflow(0, op == TERM_DIVIDE ? a : 0, result);
		}
		return true;
	}
}

static struct value fit_integer(const struct expr *call, __int128 result, struct evaluation *evaluation)
{
	if (result < INT64_MIN || result > INT64_MAX)
		return evaluation_overflow(evaluation, call);
	return value_integer(TYPE_INT, (int64_t)result);
}

static struct value apply_arithmetic(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	if (args[0].type == TYPE_TIME)
		return apply_to_time(call, args, evaluation);

	enum term_op op = call->function->variant;
	int64_t result;

	if (divides(op) && value_number(&args[1]) == 0)
		return (struct value){ 0 };
	if (call->type == TYPE_FLOAT)
		return evaluation_real(evaluation, call,
				       compute_real(op, value_number(&args[0]), value_number(&args[1])));
	return compute_integer(op, args[0].integer, args[1].integer, 0, &result)
		       ? value_integer(TYPE_INT, result)
		       : evaluation_overflow(evaluation, call);
}

/* These two return whether all the results fit. `op` is a constant, so each loop is compiled for one. */
static inline __attribute__((always_inline)) bool
compute_integers(enum term_op op, uint64_t reciprocal, const struct vector *args, struct vector to, size_t count)
{
	const int64_t *a = args[0].integers, *b = args[1].integers;

#pragma GCC unroll 4
	for (size_t row = 0; row < count; row++) {
		if (divides(op) && !b[row])
			to.nulls[row] = true;
		else if (!compute_integer(op, a[row], b[row], reciprocal, &to.integers[row]))
			return false;
	}
	return true;
}

static inline __attribute__((always_inline)) bool compute_reals(enum term_op op, const struct vector *args,
								struct vector to, size_t count)
{
	const struct vector a = args[0], b = args[1];

	for (size_t row = 0; row < count; row++) {
		double left = a.type == TYPE_FLOAT ? a.reals[row] : (double)a.integers[row];
		double right = b.type == TYPE_FLOAT ? b.reals[row] : (double)b.integers[row];

		if (divides(op) && right == 0)
			to.nulls[row] = true;
		else if (!isfinite(to.reals[row] = compute_real(op, left, right) + 0.0))
			return false;
	}
	return true;
}

static inline __attribute__((always_inline)) bool compute_all(enum term_op op, const struct expr *call,
							      const struct vector *args, struct vector to, size_t count)
{
	return to.type == TYPE_FLOAT
		       ? compute_reals(op, args, to, count)
		       : compute_integers(op, divides(op) ? reciprocal_of(call->args[1]) : 0, args, to, count);
}

static void apply_arithmetic_batch(const struct expr *call, const struct vector *args, const struct vector *result,
				   size_t count, struct evaluation *evaluation)
{
	enum term_op op = call->function->variant;

	if (args[0].type == TYPE_TIME) {
		function_apply_to_pairs(apply_to_time, call, args, result, count, evaluation);
		return;
	}
	strict_batch_begin(args, result, count);

	bool fit = op == TERM_ADD        ? compute_all(TERM_ADD, call, args, *result, count)
		   : op == TERM_SUBTRACT ? compute_all(TERM_SUBTRACT, call, args, *result, count)
		   : op == TERM_MULTIPLY ? compute_all(TERM_MULTIPLY, call, args, *result, count)
		   : op == TERM_DIVIDE   ? compute_all(TERM_DIVIDE, call, args, *result, count)
					 : compute_all(TERM_MODULO, call, args, *result, count);

	if (fit)
		strict_batch_end(result, count);
	else
		evaluation_overflow(evaluation, call);
}

static struct lowered lower_binary(struct arena *arena, const struct expr *call)
{
	const struct lowered *a = call->args[0]->lowered, *b = call->args[1]->lowered;
	enum term_op op = call->function->variant;
	const struct term *known = term_binary(arena, TERM_BOTH, a->known, b->known);

	if (call->type != TYPE_INT)
		return (struct lowered){ 0 };
	if (divides(op))
		known = term_binary(arena, TERM_BOTH, known,
				    term_not(arena, term_with(arena, TERM_EQUAL, b->words[0], 0)));
	return (struct lowered){ .known = known, .words = { term_binary(arena, op, a->words[0], b->words[0]) } };
}

static const struct expr *check_bits(struct compiler *compiler, struct expr *call)
{
	enum term_op op = call->function->variant;

	for (size_t i = 0; i < call->count; i++)
		call->args[i] = coerce(compiler, call->args[i], TYPE_INT, call->function->name);
	call->type = TYPE_INT;
	if ((op == TERM_AND || op == TERM_OR) && common_unit(call->args, 2) == UNIT_TCP_FLAGS)
		call->unit = UNIT_TCP_FLAGS;
	return NULL;
}

static struct value apply_bits(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	(void)evaluation;
	return value_integer(TYPE_INT, term_apply(call->function->variant, args[0].integer, args[1].integer));
}

static void apply_bits_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			     size_t count, struct evaluation *evaluation)
{
	const int64_t *a = args[0].integers, *b = args[1].integers;
	int64_t *to = result->integers;
	/* The bits that both have, and those that just one has. */
	int64_t both = term_apply(call->function->variant, -1, -1), one = term_apply(call->function->variant, -1, 0);

	(void)evaluation;
	strict_batch_begin(args, result, count);
	for (size_t row = 0; row < count; row++)
		to[row] = (a[row] & b[row] & both) | ((a[row] ^ b[row]) & one);
	strict_batch_end(result, count);
}

/* A negative distance shifts the other way. */
static struct value apply_shift(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	int64_t a = args[0].integer, b = args[1].integer;
	int distance = b > 64 || b < -64 ? 64 : (int)(b < 0 ? -b : b);

	if ((call->function->variant == TERM_SHIFT_LEFT) == (b < 0))
		return value_integer(TYPE_INT, (int64_t)((__int128)a >> distance));
	return fit_integer(call, a * ((__int128)1 << distance), evaluation);
}

__attribute__((flatten)) static void apply_shift_batch(const struct expr *call, const struct vector *args,
						       const struct vector *result, size_t count,
						       struct evaluation *evaluation)
{
	function_apply_to_pairs(apply_shift, call, args, result, count, evaluation);
}

static const struct expr *check_complement(struct compiler *compiler, struct expr *call)
{
	return FUNCTION_CALL(compiler, call->span, "-",
			     expr_constant(compiler, call->span, value_integer(TYPE_INT, -1)),
			     coerce(compiler, call->args[0], TYPE_INT, "~"));
}

static const struct expr *check_negation(struct compiler *compiler, struct expr *call)
{
	return FUNCTION_CALL(compiler, call->span, "-", expr_constant(compiler, call->span, value_integer(TYPE_INT, 0)),
			     coerce_number(compiler, call->args[0], "-"));
}

/* The result has the first argument's type. A second argument is a number of digits. */
static const struct expr *check_reshaping(struct compiler *compiler, struct expr *call)
{
	call->args[0] = coerce_number(compiler, call->args[0], call->function->name);
	if (call->count > 1)
		call->args[1] = coerce(compiler, call->args[1], TYPE_INT, call->function->name);
	call->type = call->args[0]->type;
	call->unit = call->args[0]->unit;
	return NULL;
}

static struct value apply_abs(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	if (call->type == TYPE_FLOAT)
		return value_real(fabs(args[0].real));
	return fit_integer(call, args[0].integer < 0 ? -(__int128)args[0].integer : args[0].integer, evaluation);
}

__attribute__((flatten)) static void apply_abs_batch(const struct expr *call, const struct vector *args,
						     const struct vector *result, size_t count,
						     struct evaluation *evaluation)
{
	function_apply_to_pairs(apply_abs, call, (struct vector[]){ *args, *args }, result, count, evaluation);
}

static struct lowered lower_abs(struct arena *arena, const struct expr *call)
{
	struct lowered lowered = *call->args[0]->lowered;
	const struct term *value = lowered.words[0];

	lowered.words[0] = term_select(arena, term_with(arena, TERM_LESS, value, 0),
				       term_binary(arena, TERM_SUBTRACT, term_constant(arena, 0), value), value);
	return lowered;
}

/* A FLOAT such as 2.675 is stored a little below that value. It is still rounded as a half. */
static double round_real(double real, long double scale)
{
	long double whole = truncl(real * scale), away = copysignl(1, real);
	bool half = (double)((whole + away / 2) / scale) == real && (double)(whole / scale) != real;

	return (double)((half ? whole + away : roundl(real * scale)) / scale);
}

static struct value apply_round(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	enum { INT_DIGITS = 20, FLOAT_DIGITS = 400 };
	int64_t digits = call->count > 1 ? args[1].integer : 0;
	__int128 step = 1, integer = args[0].integer;

	if (call->type == TYPE_FLOAT) {
		long double scale = powl(10, fminl(fmaxl(digits, -FLOAT_DIGITS), FLOAT_DIGITS));

		return evaluation_real(evaluation, call, round_real(args[0].real, scale));
	}
	for (int64_t i = 0; i > digits && i > -INT_DIGITS; i--)
		step *= 10;
	return fit_integer(call, (integer + (integer < 0 ? -step : step) / 2) / step * step, evaluation);
}

#define OPERATOR(symbol, checker, applier, batch, op)                                                                  \
	{                                                                                                              \
		.name = (symbol), .form = FORM_INFIX, .least = 2, .most = 2, .check = (checker), .apply = (applier),   \
		.apply_batch = (batch), .lower = lower_binary, .variant = (op)                                         \
	}

const struct function arithmetic_functions[] = {
	OPERATOR("+", check_arithmetic, apply_arithmetic, apply_arithmetic_batch, TERM_ADD),
	OPERATOR("-", check_arithmetic, apply_arithmetic, apply_arithmetic_batch, TERM_SUBTRACT),
	OPERATOR("*", check_arithmetic, apply_arithmetic, apply_arithmetic_batch, TERM_MULTIPLY),
	OPERATOR("/", check_arithmetic, apply_arithmetic, apply_arithmetic_batch, TERM_DIVIDE),
	OPERATOR("%", check_arithmetic, apply_arithmetic, apply_arithmetic_batch, TERM_MODULO),
	OPERATOR("&", check_bits, apply_bits, apply_bits_batch, TERM_AND),
	OPERATOR("|", check_bits, apply_bits, apply_bits_batch, TERM_OR),
	OPERATOR("^", check_bits, apply_bits, apply_bits_batch, TERM_XOR),
	OPERATOR("<<", check_bits, apply_shift, apply_shift_batch, TERM_SHIFT_LEFT),
	OPERATOR(">>", check_bits, apply_shift, apply_shift_batch, TERM_SHIFT_RIGHT),
	{ .name = "~", .form = FORM_PREFIX, .least = 1, .most = 1, .check = check_complement },
	{ .name = "negate", .form = FORM_PREFIX, .least = 1, .most = 1, .check = check_negation },
	{ .name = "ABS",
	  .form = FORM_CALL,
	  .least = 1,
	  .most = 1,
	  .check = check_reshaping,
	  .apply = apply_abs,
	  .apply_batch = apply_abs_batch,
	  .lower = lower_abs },
	{ .name = "ROUND", .form = FORM_CALL, .least = 1, .most = 2, .check = check_reshaping, .apply = apply_round },
	{ 0 },
};
