/* Tells from a query's words which columns of a file it could depend on. It errs on the side of too many. */
#pragma once

#include "cql/syntax/lexer.h"
#include "userspace/input/rows/schema_guess.h"

/* Zeroed, it can be freed. */
struct query_mentions {
	struct column_mentions mentions;
	bool all; /* it has a `*` that stands for columns. The owner may set this too. */
	const struct token *tokens;
	struct arena arena;
};

/* Without memory, it mentions all. */
void query_mentions_find(struct query_mentions *query, const char *text, size_t length);
void query_mentions_free(struct query_mentions *query);
