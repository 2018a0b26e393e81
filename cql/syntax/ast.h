/* The syntax tree: a query as it was typed. Every node keeps its place, so that any phase can point at it. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/value.h"

enum ast_kind {
	AST_LITERAL,  /* value */
	AST_DURATION, /* value.integer, in ns */
	AST_NAME,     /* name, qualifier */
	AST_STAR,     /* `*` or `qualifier.*`, as an item or in COUNT(*) */
	AST_CALL,     /* name(args) [FILTER (WHERE filter)]; `bps FILTER (...)` is a call with no arguments */
	AST_OPERATOR, /* name and args: see below */
	AST_CAST,     /* args[0] to type */
	AST_CASE,     /* CASE [operand] WHEN args[0] THEN args[1] ... ELSE args[count - 1]; no ELSE is ELSE NULL */
};

/* Operators, by name:
 *   one argument   not  negate  ~  "is null"  "is true"  "is false"
 *   two            + - * / % & | ^ << >> <<= = != < <= > >= "is distinct from"
 *   two or three   like (text, pattern, escape)
 *   three          between
 *   two or more    and  or  in (the value, then the list; `x IN prefix` is a list of one)
 * A negated form, such as NOT IN or IS NOT NULL, is `not` above the plain one. */
struct ast {
	enum ast_kind kind;
	struct span span; /* all of it, with any parentheses around it */
	struct span mark; /* where a caret belongs: the operator or name */
	const char *name; /* as typed, without quotes; an operator's is in lower case */
	const char *qualifier;
	struct value value;
	enum type type;
	struct ast **args;
	size_t count;
	struct ast *filter, *operand;
	unsigned depth; /* of the tree from here down */
};

struct ast_item {
	struct ast *expression;
	const char *alias; /* or NULL */
};

struct ast_order {
	struct ast *expression;
	bool descending;
	bool nulls_first; /* unless the query says, NULL is the least value */
};

/* TUMBLE is a RANGE with an equal SLIDE. No window and RANGE UNBOUNDED have a range of 0. */
struct ast_window {
	int64_t range, slide; /* ns; slide is 0 where none was typed */
	struct span span;
};

struct ast_source {
	const char *name, *alias;
	struct span span; /* of the name */
	struct ast_window window;
};

struct ast_select {
	struct ast_item *items;
	size_t item_count;
	struct ast_source source;
	struct ast *where, *having;
	struct ast **groups;
	size_t group_count;
	bool group_by_all;
	struct ast_order *orders;
	size_t order_count;
	int64_t limit; /* -1 for none */
};
