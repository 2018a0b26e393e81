/* Gives the names in one expression their meanings. */
#pragma once

#include "cql/plan/expr.h"
#include "cql/syntax/ast.h"

struct alias {
	const char *name;
	const struct expr *expr;
};

struct scope {
	struct compiler *compiler;
	const struct ast_source *source;
	const struct alias *aliases; /* they outrank columns */
	size_t alias_count;
	const struct ast_select *select; /* its aliases are named in a message where they are not visible */
	const char *clause;              /* for messages */
	bool aggregates;                 /* whether any is allowed here */
	const struct exprs *groups;      /* above GROUP BY, host or port in one of its keys is that key's value */
};

const struct expr *bind_expression(const struct scope *scope, const struct ast *ast);
const struct expr *bind_condition(const struct scope *scope, const struct ast *ast);
/* Refuses a qualifier that is not the source's name. */
void bind_qualifier(const struct scope *scope, const struct ast *ast);
/* Refuses an expression in which host or port stands for a value. */
void bind_refuse_ends(struct compiler *compiler, const struct expr *expr);
