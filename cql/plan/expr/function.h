/* Functions and operators. Each is one table entry, with its type check, its evaluation and its terms for the scan. */
#pragma once

#include "cql/plan/expr/expr.h"
#include "cql/types/row_batch.h"

/* The latest result of a longest-prefix match. It is kept because each column of the match asks for it again. */
struct last_lookup {
	const struct lookup *lookup;
	uint64_t version; /* of the table */
	struct value address;
	uint32_t row;
};

enum { LAST_LOOKUPS = 2 }; /* a table is often joined for both ends of a packet */

/* After a failure evaluation goes on with NULL, so the caller must check `failed`. */
struct evaluation {
	const struct value *row;
	struct error *error;
	struct arena *texts; /* holds the texts that calls make */
	bool failed;
	/* Expressions never change, so that threads can share them. What a longest-prefix match must remember is here.
	 */
	uint32_t candidate; /* the row of the table that the rest of ON is being tested on */
	struct last_lookup lookups[LAST_LOOKUPS];
};

enum function_form {
	FORM_CALL,    /* name(a, b) */
	FORM_INFIX,   /* a name b name c */
	FORM_PREFIX,  /* name a */
	FORM_POSTFIX, /* a name */
	FORM_LIST,    /* a name (b, c) */
	FORM_CAST,
	FORM_CASE,
	FORM_LOOKUP, /* a lookup in a table: shown as a call, but no query can name it */
};

enum { STRICT_ARGUMENT_LIMIT = 3 };

struct function {
	const char *name;
	enum function_form form;
	size_t least, most; /* arguments; `most` is 0 for any number */
	/* Sets the call's type and may convert its arguments. Returns NULL, or an expression to stand for the call. */
	const struct expr *(*check)(struct compiler *compiler, struct expr *call);
	/* One of these two. `apply` is given the arguments' values, and any NULL among them is the result. */
	struct value (*apply)(const struct expr *call, const struct value *args, struct evaluation *evaluation);
	struct value (*evaluate)(const struct expr *call, struct evaluation *evaluation);
	/* Translates a call into terms. Called if every argument has terms, and none is FLOAT or TEXT. If it cannot,
	 * the result's `known` is NULL. */
	struct lowered (*lower)(struct arena *arena, const struct expr *call);
	int variant;     /* tells apart entries that share those functions */
	bool comparison; /* over host or port, it means either end */
	/* Optional: the same over the rows of a batch, whose arguments have all been computed. */
	void (*apply_batch)(const struct expr *call, const struct vector *args, const struct vector *result,
			    size_t count, struct evaluation *evaluation);
	bool batch_takes_wide; /* that serves for arguments of the wide types too */
};

static inline bool expr_is_lookup(const struct expr *expr)
{
	return expr->kind == EXPR_CALL && expr->function->form == FORM_LOOKUP;
}

/* One table for each file of functions. Each ends with a NULL name. */
extern const struct function arithmetic_functions[], logic_functions[], comparison_functions[], address_functions[],
	conversion_functions[];
/* All of those; ends with NULL. */
extern const struct function *const function_tables[];

/* In any case; NULL if there is none. */
const struct function *function_named(const char *name);
/* Checks a call, and computes it now if its arguments are constant. It takes over `args`. */
const struct expr *function_call(struct compiler *compiler, struct expr call);
/* The same, by name and with the arguments in line. */
#define FUNCTION_CALL(compiler, place, name, ...)                                                                      \
	function_call_named(compiler, place, name, (const struct expr *[]){ __VA_ARGS__ },                             \
			    LENGTH(((const struct expr *[]){ __VA_ARGS__ })))
const struct expr *function_call_named(struct compiler *compiler, struct span span, const char *name,
				       const struct expr *const *args, size_t count);

/* The AND of them, or NULL if there are none. */
const struct expr *exprs_all(struct compiler *compiler, const struct exprs *conditions);

/* Adds the parts of a condition that must all be TRUE. */
void conjuncts_add(struct compiler *compiler, struct exprs *conjuncts, const struct expr *condition);

/* Refuses a call that is written with constants alone, and fails. */
void function_check_constant(struct compiler *compiler, const struct expr *expr);
struct value function_evaluate(const struct expr *call, struct evaluation *evaluation);

/* For an expression of constants, calls and inputs. */
static inline struct value expr_evaluate(const struct expr *expr, struct evaluation *evaluation)
{
	if (expr->kind == EXPR_INPUT)
		return evaluation->row[expr->input.index];
	return expr->kind == EXPR_CONSTANT ? expr->value : function_evaluate(expr, evaluation);
}

/* The same, but an input is left in its row: copying a value that was just written stalls the CPU. */
static inline const struct value *expr_locate(const struct expr *expr, struct evaluation *evaluation,
					      struct value *room)
{
	if (expr->kind == EXPR_INPUT)
		return &evaluation->row[expr->input.index];
	*room = expr_evaluate(expr, evaluation);
	return room;
}

/* Whether a condition is TRUE. A NULL pointer counts as TRUE. */
static inline bool expr_test(const struct expr *condition, struct evaluation *evaluation)
{
	if (!condition)
		return true;

	struct value value = expr_evaluate(condition, evaluation);

	return value_is_true(&value);
}

/* An `apply_batch` made from an `apply` of two numbers, times or BOOLs. Inlined, it makes no call for a row. */
static inline __attribute__((always_inline)) void
function_apply_to_pairs(struct value (*apply)(const struct expr *, const struct value *, struct evaluation *),
			const struct expr *call, const struct vector *args, const struct vector *result, size_t count,
			struct evaluation *evaluation)
{
	const struct vector a = args[0], b = args[1], to = *result;

	for (size_t row = 0; row < count; row++) {
		const struct value pair[] = { value_integer(a.type, a.integers[row]),
					      value_integer(b.type, b.integers[row]) };
		struct value value = a.nulls[row] || b.nulls[row] ? (struct value){ 0 } : apply(call, pair, evaluation);

		to.nulls[row] = value.type == TYPE_NULL;
		to.integers[row] = value.integer;
	}
}

/* Room for a text that a call makes; or NULL, and the evaluation has failed. */
char *evaluation_text(struct evaluation *evaluation, size_t size);
/* Both fail the evaluation at `expr`, if it has not failed yet, and return NULL. */
struct value evaluation_fail(struct evaluation *evaluation, const struct expr *expr, const char *message);
struct value evaluation_overflow(struct evaluation *evaluation, const struct expr *expr);
/* A FLOAT, or an overflow if it is not finite. */
struct value evaluation_real(struct evaluation *evaluation, const struct expr *expr, double real);
