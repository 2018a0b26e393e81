/* Expressions whose names and types are resolved. They may share nodes, and do not change once made. */
#pragma once

#include "cql/plan/compiler.h"
#include "cql/plan/scan/packet_columns.h"

enum expr_kind {
	EXPR_CONSTANT,
	EXPR_COLUMN,
	EXPR_END,       /* host or port; its arguments are the two columns */
	EXPR_CALL,      /* of a function or an operator */
	EXPR_AGGREGATE, /* args[0] is its argument and args[1] its filter; TRUE stands for either if it has none. Any
			 * further ones are PERCENTILE's fraction, or more values for DISTINCT. */
	EXPR_SUBQUERY,  /* args[0] IN body */
	EXPR_INPUT,     /* a column of an operator's input row; in a circuit, only these, calls and constants remain */
	EXPR_LOOKUP,    /* never a node's kind: its bit in `kinds` marks a lookup in a table */
};

enum { EXPR_SIZE_LIMIT = 500000 };

struct expr {
	enum expr_kind kind;
	enum type type;
	enum unit unit;
	struct span span;
	union {
		struct value value;
		const struct column *column;
		const struct end_column *end;
		const struct function *function;
		const struct aggregate *aggregate;
		const struct body *body;
		struct {
			size_t index;
			const struct expr *origin; /* what that value is */
		} input;
	};
	const struct expr **args;
	size_t count;
	bool distinct; /* of an aggregate */

	unsigned kinds;   /* a bit for each kind of node from here down */
	uint64_t sources; /* a bit for each source of the FROM whose columns it reads */
	uint32_t size;    /* nodes, counting a shared one at each use */
	uint64_t hash;
	/* Its terms, if the scan could compute it; else NULL. They may still be `unsupported`. */
	const struct lowered *lowered;
};

struct exprs {
	const struct expr **items;
	size_t count;
};

/* Computes `kinds` and the members after it, and returns a copy in the arena. */
const struct expr *expr_make(struct compiler *compiler, struct expr expr);
const struct expr *expr_constant(struct compiler *compiler, struct span span, struct value value);
const struct expr *expr_column(struct compiler *compiler, struct span span, const struct column *column);
const struct expr *expr_input(struct compiler *compiler, size_t index, const struct expr *origin);

/* A NULL of the same type. */
const struct expr *expr_null(struct compiler *compiler, const struct expr *like);
/* Either may be NULL, for no condition. */
const struct expr *expr_both(struct compiler *compiler, const struct expr *a, const struct expr *b);

static inline bool expr_holds(const struct expr *expr, enum expr_kind kind)
{
	return expr->kinds >> kind & 1;
}

static inline bool expr_is_true(const struct expr *expr)
{
	return expr->kind == EXPR_CONSTANT && value_is_true(&expr->value);
}

/* Whether it is quoted text, which is read as whatever type its place needs. */
static inline bool expr_is_literal(const struct expr *expr)
{
	return expr->kind == EXPR_CONSTANT && expr->value.type == TYPE_TEXT;
}

/* The first node of a kind that it holds. */
const struct expr *expr_find(const struct expr *expr, enum expr_kind kind);
/* Sets the flag of each input column that it reads. `expr` may be NULL. */
void expr_mark_inputs(const struct expr *expr, bool *marks);
bool expr_equal(const struct expr *a, const struct expr *b);
/* The most bytes of TEXT that it can give. */
size_t expr_text_limit(const struct expr *expr);

/* The most bytes that their values take in a tuple. */
size_t expr_tuple_size(const struct expr *expr);
size_t exprs_tuple_size(const struct exprs *list);

bool exprs_are_inputs(const struct exprs *list);
void exprs_add(struct compiler *compiler, struct exprs *list, const struct expr *expr);
/* A copy that can grow without changing the original. */
struct exprs exprs_copy(struct compiler *compiler, const struct exprs *list);
/* The place of an equal one, or the count. */
size_t exprs_find(const struct exprs *list, const struct expr *expr);
/* The place of an equal one, which is added if there is none. */
size_t exprs_intern(struct compiler *compiler, struct exprs *list, const struct expr *expr);

/* `replace` is asked about each node from the top down, and returns NULL to have its arguments rewritten instead. A
 * replacement keeps the type. */
struct rewriter {
	struct compiler *compiler;
	const struct expr *(*replace)(struct rewriter *rewriter, const struct expr *expr);
};

const struct expr *expr_rewrite(struct rewriter *rewriter, const struct expr *expr);
/* These replace each EXPR_COLUMN, or each EXPR_INPUT, by the expression at its place in the array. */
const struct expr *expr_substitute(struct compiler *compiler, const struct expr *expr,
				   const struct expr *const *definitions);
const struct expr *expr_fill(struct compiler *compiler, const struct expr *expr, const struct expr *const *row);
/* Replaces `host` and `port` by the source's or the destination's columns. */
const struct expr *expr_at_end(struct compiler *compiler, const struct expr *expr, bool destination);
