/* The grammar of expressions. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/syntax/token_reader.h"

struct ast *expression_parse(struct token_reader *reader);
/* `*` or `name.*`; NULL, with nothing taken, if the next tokens are neither. */
struct ast *expression_parse_star(struct token_reader *reader);
/* `10ms`, `30 SECONDS` or `INTERVAL '30' SECOND`, in ns. False, with nothing taken, if the next tokens are none. */
bool expression_parse_duration(struct token_reader *reader, int64_t *duration);
/* Takes the ALL or DISTINCT that may lead a SELECT's items or a call's arguments. True for DISTINCT. */
bool expression_parse_quantifier(struct token_reader *reader);
/* A name with no qualifier. */
struct ast *expression_parse_column(struct token_reader *reader);
enum type expression_parse_type(struct token_reader *reader);
