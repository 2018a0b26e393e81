/* The grammar of SAMPLE, and of what a synopsis keeps. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/syntax/token_reader.h"

/* Takes a SAMPLE, if one is next. */
void sample_clause_parse(struct token_reader *reader, struct ast_source *source);
/* All that follows a synopsis's name. */
struct ast_synopsis *sample_clause_parse_synopsis(struct token_reader *reader);
