/* The grammar of queries: SELECT with its sources and joins, and what may stand around it. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/syntax/token_reader.h"

struct ast_query *select_parse_query(struct token_reader *reader);
/* A query in brackets, which is one level of nesting. */
struct ast_query *select_parse_subquery(struct token_reader *reader);
/* Where an expression in brackets could stand too: whether the next token is the bracket of a query. */
bool select_sees_subquery(const struct token_reader *reader);
/* Takes the name that a CREATE or WITH gives, which none of `earlier` may have. */
struct ast_definition select_parse_new_name(struct token_reader *reader, const struct ast_definition *earlier,
					    size_t count);
/* Takes the AS between such a name and its query. */
void select_expect_as(struct token_reader *reader);
/* The query is complete, and the next token is not `expected`. */
_Noreturn void select_fail_after(struct token_reader *reader, const char *expected);
