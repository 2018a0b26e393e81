/* Resolves names: the columns in an expression, and the sources in FROM. */
#pragma once

#include "cql/plan/resolve/query.h"

struct alias {
	const char *name;
	const struct expr *expr;
};

/* The definitions that a query can see, innermost first. */
struct visible {
	const struct ast_definition *definitions;
	size_t count;
	const struct visible *outer;
	bool catalog;
};

/* A column of FROM that can be named without its source. USING merges two into one. */
struct visible_column {
	const struct column *column;
	bool hidden; /* from `*` */
};

struct scope {
	struct compiler *compiler;
	struct query_context *context;
	const struct visible *visible;
	const struct ast_select *select; /* for the message about an alias that is used where it is not visible */
	const struct source *sources;    /* with the tables of longest-prefix joins, which `struct select` leaves out */
	size_t source_count;
	struct visible_column *columns;
	size_t column_count;

	const char *clause;          /* for messages */
	const struct alias *aliases; /* they hide columns of the same name */
	size_t alias_count;
	bool aggregates;            /* whether any is allowed here */
	const struct exprs *groups; /* above GROUP BY, host or port in one of its keys is that key's value */
};

const struct expr *bind_expression(const struct scope *scope, const struct ast *ast);
/* The same, but a protocol's name stays its number. */
const struct expr *bind_operand(const struct scope *scope, const struct ast *ast);

static inline bool bind_is_protocol_name(const struct ast *ast, const struct expr *operand)
{
	return ast->kind == AST_NAME && operand->kind == EXPR_CONSTANT && operand->unit == UNIT_PROTOCOL;
}

const struct expr *bind_condition(const struct scope *scope, const struct ast *ast);
/* A column that an expression uses without naming it, as `tcp` uses proto. */
const struct expr *bind_implied(struct compiler *compiler, const char *name, struct span span);

/* column_lookup.c: a column, host or port, or NULL. */
const struct expr *lookup_column(const struct scope *scope, const char *qualifier, const char *name, struct span span);
/* Refuses a qualifier that is not the name of a source. */
const struct source *lookup_source(const struct scope *scope, const char *qualifier, struct span span);
__attribute__((noreturn)) void lookup_refuse(const struct scope *scope, const struct ast *ast);

/* from.c: fills in the scope's sources and columns. */
void from_resolve(struct scope *scope, struct select *select);
/* The query that a source stands for, with what is visible to it; or NULL if it is no subquery or view. */
const struct ast_query *from_find_query(struct compiler *compiler, struct query_context *context,
					const struct ast_source *ast, struct visible *visible);

/* windows.c: call these in this order. */
void windows_resolve_sample(const struct scope *scope, struct source *source, const struct ast_source *ast);
void windows_resolve(const struct scope *scope, struct source *source, const struct ast_window *typed);

/* resolve.c */
const struct body *resolve_body(struct compiler *compiler, struct query_context *context, const struct visible *visible,
				const struct ast_query *query);
/* The traits of a body, as seen by a query that reads it with no window. */
struct traits body_traits(const struct body *body);
