/* The grammar of windows, and of OUTPUT EVERY, which counts rows and time in the same words. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/syntax/token_reader.h"

/* The next token is its `[`. */
struct ast_window window_clause_parse(struct token_reader *reader);
/* Takes an OUTPUT EVERY, if one is next. */
void window_clause_parse_output(struct token_reader *reader, struct ast_query *query);
/* Fails if the word just taken as an alias is the start of a window that lacks its brackets. */
void window_clause_refuse_bare(struct token_reader *reader);
