/* The syntax tree: a query as it was typed. Every node keeps its span in the text, so that any phase can point at it.
 */
#pragma once

#include "cql/types/error.h"
#include "cql/types/sample_spec.h"
#include "cql/types/schema.h"

enum ast_kind {
	AST_LITERAL,  /* value */
	AST_DURATION, /* value.integer, in ns */
	AST_NAME,     /* name, qualifier */
	AST_STAR,     /* `*` or `qualifier.*`, as an item or in COUNT(*) */
	AST_CALL,     /* name(args) [FILTER (WHERE filter)]; `bps FILTER (...)` is a call with no arguments */
	AST_OPERATOR, /* name and args: see below */
	AST_IN_QUERY, /* args[0] IN (query) */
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
	bool distinct; /* name(DISTINCT args) */
	struct ast_query *query;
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

enum ast_window_kind {
	WINDOW_NONE,
	WINDOW_UNBOUNDED, /* [RANGE UNBOUNDED] */
	WINDOW_RANGE,     /* TUMBLE is a RANGE with an equal SLIDE, and NOW a RANGE of 1s */
	WINDOW_SINCE,     /* from */
	WINDOW_BETWEEN,   /* [FROM from TO to] */
	WINDOW_ROWS,      /* rows, partitions */
};

enum { WINDOW_DEFAULT_ROWS = 100000 };

struct ast_window {
	enum ast_window_kind kind;
	int64_t range, slide;  /* ns; slide is 0 where none was typed */
	struct ast *from, *to; /* a time typed without quotes (03:10, -2h, 2026-03-01 14:00) is a TEXT literal */
	int64_t rows;
	struct ast **partitions;
	size_t partition_count;
	struct span span;
};

/* How a source is joined to those before it. The first, one after a comma and CROSS JOIN are JOIN_CROSS. */
enum ast_join { JOIN_CROSS, JOIN_INNER, JOIN_LEFT };

struct ast_source {
	const char *name; /* or NULL, if the next member is set */
	struct ast_query *query;
	const char *alias;
	struct span span; /* of the name or the subquery */
	struct ast_window window;
	struct sample sample;
	struct span sample_span;
	enum ast_join join;
	bool all; /* ALL JOIN */
	struct ast *on;
	struct ast **usings; /* AST_NAME */
	size_t using_count;
};

struct ast_select {
	struct span span; /* of the word SELECT */
	bool except;      /* it follows EXCEPT rather than UNION ALL, if it is not the first */
	bool distinct;
	struct ast_item *items;
	size_t item_count;
	struct ast_source *sources;
	size_t source_count;
	struct ast *where, *having;
	struct ast **groups;
	size_t group_count;
	bool group_by_all, fill;
};

struct ast_synopsis {
	struct ast_source source;
	struct ast **columns, *weight; /* AST_NAME; the weight may be NULL */
	size_t column_count;
	enum synopsis_kind kind;
	int64_t size; /* 0 if there is no USING */
};

/* A view, an alert, a synopsis, a stream, or a name given by WITH. */
struct ast_definition {
	const char *name;
	struct span span;              /* of the name */
	struct span statement;         /* all of a CREATE, without its `;` */
	struct ast_query *query;       /* or NULL, if the next member is set */
	struct ast_synopsis *synopsis; /* or NULL, if the next member is set */
	struct schema schema;
	bool alert;   /* its query is an alert's */
	int64_t hold; /* FOR, in ns */
};

enum ast_stream { STREAM_DEFAULT, STREAM_INSERTS, STREAM_DELETES, STREAM_WHOLE }; /* none, I-, D- and RSTREAM */

struct ast_query {
	struct span span;
	enum ast_stream stream;
	struct ast_definition *withs;
	size_t with_count;
	struct ast_select *selects; /* joined from the left */
	size_t select_count;
	struct ast_order *orders;
	size_t order_count;
	int64_t limit;                  /* -1 for none */
	int64_t every_rows, every_time; /* OUTPUT EVERY; 0 for none */
	struct span every_span;
	unsigned depth; /* of its deepest expression or subquery, leaving out what its names stand for */
};

/* Statements: the definitions in order, and the one query among them, or NULL if there is none. */
struct ast_script {
	struct ast_definition *definitions;
	size_t definition_count;
	struct ast_query *query;
};
