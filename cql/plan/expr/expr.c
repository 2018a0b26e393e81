#include "cql/plan/expr/expr.h"

#include <string.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/plan/expr/function.h"
#include "cql/plan/resolve/lpm_join.h"
#include "cql/types/tuple.h"

/* What tells two nodes of one kind apart, other than their arguments and a constant's value. */
static uintptr_t identity(const struct expr *expr)
{
	switch (expr->kind) {
	case EXPR_COLUMN:
		return (uintptr_t)expr->column;
	case EXPR_END:
		return (uintptr_t)expr->end;
	case EXPR_CALL:
		return (uintptr_t)expr->function;
	case EXPR_AGGREGATE:
		return (uintptr_t)expr->aggregate + expr->distinct;
	case EXPR_SUBQUERY:
		return (uintptr_t)expr->body;
	case EXPR_INPUT:
		return expr->input.index;
	default:
		return expr->value.type;
	}
}

static uint64_t hash_node(const struct expr *expr)
{
	uint8_t bytes[TUPLE_VALUE_SIZE];

	if (expr->kind != EXPR_CONSTANT)
		return identity(expr);
	if (expr->value.type == TYPE_TEXT)
		return XXH3_64bits(expr->value.text.bytes, expr->value.text.length);
	return XXH3_64bits(bytes, (size_t)(tuple_put(bytes, &expr->value) - bytes));
}

static bool is_computable(enum type type)
{
	return type != TYPE_FLOAT && type != TYPE_TEXT;
}

static const struct lowered *lower(struct arena *arena, const struct expr *expr)
{
	struct lowered lowered;

	if (expr->sources)
		return NULL;
	if (expr->kind == EXPR_COLUMN) {
		lowered = column_lower(arena, expr->column);
	} else if (!is_computable(expr->type) || expr->size > TERM_SIZE_LIMIT) {
		return NULL;
	} else if (expr->kind == EXPR_CONSTANT) {
		lowered = lowered_constant(arena, &expr->value);
	} else {
		if (expr->kind != EXPR_CALL || !expr->function->lower)
			return NULL;
		for (size_t i = 0; i < expr->count; i++)
			if (!expr->args[i]->lowered || !is_computable(expr->args[i]->type))
				return NULL;
		lowered = expr->function->lower(arena, expr);
	}
	return lowered.known ? memcpy(arena_new(arena, struct lowered, 1), &lowered, sizeof lowered) : NULL;
}

const struct expr *expr_make(struct compiler *compiler, struct expr expr)
{
	struct expr *made = arena_new(compiler->arena, struct expr, 1);

	expr.kinds = 1U << expr.kind | (unsigned)expr_is_lookup(&expr) << EXPR_LOOKUP;
	expr.sources = expr.kind == EXPR_COLUMN && expr.column->source ? UINT64_C(1) << (expr.column->source - 1) : 0;
	expr.span = compiler->built_in_span ? *compiler->built_in_span : expr.span;
	expr.size = 1;
	expr.hash = hash_node(&expr);
	for (size_t i = 0; i < expr.count; i++) {
		expr.kinds |= expr.args[i]->kinds;
		expr.sources |= expr.args[i]->sources;
		expr.size += expr.args[i]->size;
		expr.hash = XXH3_64bits_withSeed(&expr.args[i]->hash, sizeof expr.hash, expr.hash);
		if (expr.size > EXPR_SIZE_LIMIT)
			compiler_refuse(compiler, expr.span, "this expression expands to more than %d parts",
					EXPR_SIZE_LIMIT);
	}
	expr.lowered = lower(compiler->arena, &expr);
	*made = expr;
	return made;
}

const struct expr *expr_constant(struct compiler *compiler, struct span span, struct value value)
{
	return expr_make(compiler,
			 (struct expr){ .kind = EXPR_CONSTANT, .type = value.type, .span = span, .value = value });
}

const struct expr *expr_column(struct compiler *compiler, struct span span, const struct column *column)
{
	if (column->stands_for) {
		struct expr placed = *column->stands_for;

		*column->wanted = true;
		placed.span = span;
		return expr_make(compiler, placed);
	}
	return expr_make(compiler, (struct expr){ .kind = EXPR_COLUMN,
						  .type = column->type,
						  .unit = column->unit,
						  .span = span,
						  .column = column });
}

const struct expr *expr_input(struct compiler *compiler, size_t index, const struct expr *origin)
{
	return expr_make(compiler, (struct expr){ .kind = EXPR_INPUT,
						  .type = origin->type,
						  .unit = origin->unit,
						  .span = origin->span,
						  .input = { .index = index, .origin = origin } });
}

const struct expr *expr_null(struct compiler *compiler, const struct expr *like)
{
	return expr_make(
		compiler,
		(struct expr){ .kind = EXPR_CONSTANT, .type = like->type, .unit = like->unit, .span = like->span });
}

const struct expr *expr_both(struct compiler *compiler, const struct expr *a, const struct expr *b)
{
	return a && b ? FUNCTION_CALL(compiler, b->span, "AND", a, b) : a ? a : b;
}

const struct expr *expr_find(const struct expr *expr, enum expr_kind kind)
{
	if (expr->kind == kind)
		return expr;
	for (size_t i = 0; i < expr->count; i++)
		if (expr_holds(expr->args[i], kind))
			return expr_find(expr->args[i], kind);
	return NULL;
}

void expr_mark_inputs(const struct expr *expr, bool *marks)
{
	if (expr && expr->kind == EXPR_INPUT)
		marks[expr->input.index] = true;
	for (size_t i = 0; expr && i < expr->count; i++)
		expr_mark_inputs(expr->args[i], marks);
}

bool expr_equal(const struct expr *a, const struct expr *b)
{
	if (a == b)
		return true;
	if (a->hash != b->hash || a->kind != b->kind || a->type != b->type || a->count != b->count ||
	    identity(a) != identity(b) || (a->kind == EXPR_CONSTANT && value_compare(&a->value, &b->value)))
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (!expr_equal(a->args[i], b->args[i]))
			return false;
	return true;
}

size_t expr_text_limit(const struct expr *expr)
{
	size_t limit = VALUE_TEXT_SIZE;

	if (expr->type != TYPE_TEXT)
		return 0;
	if (expr->kind == EXPR_CONSTANT)
		return expr->value.type == TYPE_TEXT ? expr->value.text.length : 0;
	if (expr_is_lookup(expr))
		return LPM_TEXT_LIMIT;
	if (expr->kind == EXPR_COLUMN)
		return IFACE_NAME_LIMIT;
	if (expr->kind == EXPR_INPUT)
		return expr_text_limit(expr->input.origin);
	for (size_t i = 0; i < expr->count; i++) {
		size_t inner = expr_text_limit(expr->args[i]);

		limit = MAX(limit, inner);
	}
	return limit;
}

size_t expr_tuple_size(const struct expr *expr)
{
	return TUPLE_VALUE_SIZE + expr_text_limit(expr);
}

size_t exprs_tuple_size(const struct exprs *list)
{
	size_t size = 0;

	for (size_t i = 0; i < list->count; i++)
		size += expr_tuple_size(list->items[i]);
	return size;
}

bool exprs_are_inputs(const struct exprs *list)
{
	bool all = true;

	for (size_t i = 0; i < list->count; i++)
		all &= list->items[i]->kind == EXPR_INPUT;
	return all;
}

void exprs_add(struct compiler *compiler, struct exprs *list, const struct expr *expr)
{
	arena_append(compiler->arena, list->items, list->count, expr);
}

struct exprs exprs_copy(struct compiler *compiler, const struct exprs *list)
{
	struct exprs copy = { 0 };

	for (size_t i = 0; i < list->count; i++)
		exprs_add(compiler, &copy, list->items[i]);
	return copy;
}

size_t exprs_find(const struct exprs *list, const struct expr *expr)
{
	size_t i = 0;

	while (i < list->count && !expr_equal(list->items[i], expr))
		i++;
	return i;
}

size_t exprs_intern(struct compiler *compiler, struct exprs *list, const struct expr *expr)
{
	size_t place = exprs_find(list, expr);

	if (place == list->count)
		arena_append(compiler->arena, list->items, list->count, expr);
	return place;
}

const struct expr *expr_rewrite(struct rewriter *rewriter, const struct expr *expr)
{
	const struct expr *replacement = rewriter->replace(rewriter, expr);
	struct expr copy = *expr;

	if (replacement || !expr->count)
		return replacement ? replacement : expr;
	copy.args = arena_new(rewriter->compiler->arena, const struct expr *, expr->count);
	for (size_t i = 0; i < expr->count; i++)
		copy.args[i] = expr_rewrite(rewriter, expr->args[i]);
	return expr_make(rewriter->compiler, copy);
}

struct filler {
	struct rewriter rewriter;
	enum expr_kind kind;
	const struct expr *const *exprs;
};

/* A column that is replaced by a column keeps its span, for messages. */
static const struct expr *replace_column_or_input(struct rewriter *rewriter, const struct expr *expr)
{
	const struct filler *filler = CONTAINER_OF(rewriter, struct filler, rewriter);

	if (expr->kind != filler->kind)
		return expr_holds(expr, filler->kind) ? NULL : expr;

	const struct expr *filling = filler->exprs[expr->kind == EXPR_INPUT ? expr->input.index : expr->column->place];

	return filling->kind == EXPR_COLUMN ? expr_column(rewriter->compiler, expr->span, filling->column) : filling;
}

const struct expr *expr_substitute(struct compiler *compiler, const struct expr *expr,
				   const struct expr *const *definitions)
{
	return expr_rewrite(
		&(&(struct filler){ .rewriter = { .compiler = compiler, .replace = replace_column_or_input },
				    .kind = EXPR_COLUMN,
				    .exprs = definitions })
			 ->rewriter,
		expr);
}

const struct expr *expr_fill(struct compiler *compiler, const struct expr *expr, const struct expr *const *row)
{
	return expr_rewrite(
		&(&(struct filler){ .rewriter = { .compiler = compiler, .replace = replace_column_or_input },
				    .kind = EXPR_INPUT,
				    .exprs = row })
			 ->rewriter,
		expr);
}

struct end_choice {
	struct rewriter rewriter;
	bool destination;
};

static const struct expr *replace_end(struct rewriter *rewriter, const struct expr *expr)
{
	bool destination = CONTAINER_OF(rewriter, struct end_choice, rewriter)->destination;

	if (expr->kind != EXPR_END)
		return expr_holds(expr, EXPR_END) ? NULL : expr;
	return expr->args[destination];
}

const struct expr *expr_at_end(struct compiler *compiler, const struct expr *expr, bool destination)
{
	struct end_choice choice = { .rewriter = { .compiler = compiler, .replace = replace_end },
				     .destination = destination };

	return expr_rewrite(&choice.rewriter, expr);
}
