/* The grammar of expressions. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/syntax/reader.h"

struct ast *expression_parse(struct reader *reader);
/* `*` or `name.*`; NULL, with nothing taken, if the next tokens are neither. */
struct ast *expression_parse_star(struct reader *reader);
/* `10ms`, `30 SECONDS` or `INTERVAL '30' SECOND`, in ns. False, with nothing taken, if the next tokens are none. */
bool expression_parse_duration(struct reader *reader, int64_t *duration);
/* Takes the ALL that may lead a SELECT's items or a call's arguments. */
void expression_parse_quantifier(struct reader *reader);
/* Refuses a query in brackets, if the next token opens one. */
void expression_refuse_subquery(struct reader *reader);
