/* Lists the streams and tables that a query reads but does not define, so that they can be looked up before it is
 * compiled. */
#pragma once

#include "cql/syntax/ast.h"
#include "cql/types/arena.h"

struct source_names {
	const char **items; /* in the order of the text, with views expanded; a name may be repeated */
	size_t count;
};

/* Follows the resolver's scope rules: a definition sees only those before it, and one that is never used is not read.
 * `catalog` has further definitions that the script may use, or is NULL. Built-in streams are left out. The search ends
 * after `select_limit` SELECTs, because the resolver refuses a query with more. */
struct source_names source_names_find(struct arena *arena, const struct ast_script *script,
				      const struct ast_script *catalog, size_t select_limit);
bool source_name_is_built_in(const char *name);
