/* The first phase: text to syntax tree. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/types/arena.h"

enum {
	QUERY_SIZE_LIMIT = 256 << 10, /* bytes */
	QUERY_DEPTH_LIMIT =
		200, /* of subqueries and expressions together; a list or a chain of AND or OR is one level */
	QUERY_DEFINITION_LIMIT = 1000, /* of one script, or one WITH */
};

/* NULL on error. The tree lives in the arena and does not point into `text`. */
struct ast_script *parse_script(struct arena *arena, const char *text, size_t length, struct error *error);
