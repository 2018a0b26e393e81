#include "userspace/store/definition.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/plan/compiler.h"
#include "cql/syntax/parser.h"

int64_t definition_sum(const char *text, const uint8_t *heading, size_t size)
{
	return (int64_t)XXH3_64bits_withSeed(heading, size, XXH3_64bits(text, strlen(text)));
}

struct view_finder {
	struct compiler compiler;
	bool found;
};

static void find_view(struct compiler *compiler)
{
	const struct ast_script *script =
		parse_script(compiler->arena, compiler->text, strlen(compiler->text), compiler->error);
	const struct ast_definition *last =
		script && !script->query ? &script->definitions[script->definition_count - 1] : NULL;

	CONTAINER_OF(compiler, struct view_finder, compiler)->found = last && !last->alert && !last->synopsis;
}

bool definition_is_view(const char *text)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct view_finder finder = { .compiler = { .arena = &arena, .error = &ignored, .text = text } };

	compiler_run(&finder.compiler, find_view);
	arena_free(&arena);
	return finder.found;
}

/* Both SQL functions give NULL for NULL. Any other missing value means that memory ran out, which must not be mistaken
 * for damage. */
static void sum_in_sql(sqlite3_context *context, int count, sqlite3_value **values)
{
	const char *text = (const char *)sqlite3_value_text(values[0]);
	const uint8_t *heading = sqlite3_value_blob(values[1]);

	(void)count;
	if (text)
		sqlite3_result_int64(context, definition_sum(text, heading, (size_t)sqlite3_value_bytes(values[1])));
	else if (sqlite3_value_type(values[0]) != SQLITE_NULL)
		sqlite3_result_error_nomem(context);
}

static void is_view_in_sql(sqlite3_context *context, int count, sqlite3_value **values)
{
	const char *text = (const char *)sqlite3_value_text(values[0]);

	(void)count;
	if (text)
		sqlite3_result_int(context, definition_is_view(text));
	else if (sqlite3_value_type(values[0]) != SQLITE_NULL)
		sqlite3_result_error_nomem(context);
}

bool definition_add_functions(sqlite3 *connection)
{
	return sqlite3_create_function(connection, "definition_sum", 2, SQLITE_UTF8, NULL, sum_in_sql, NULL, NULL) ==
		       SQLITE_OK &&
	       sqlite3_create_function(connection, "definition_is_view", 1, SQLITE_UTF8, NULL, is_view_in_sql, NULL,
				       NULL) == SQLITE_OK;
}
