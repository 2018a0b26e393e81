#include "cql/syntax/parser.h"

#include "cql/syntax/expression.h"
#include "cql/syntax/sample_clause.h"
#include "cql/syntax/select.h"

#include <string.h>

/* `example` shows what the text is for. */
static const char *parse_text(struct token_reader *reader, const char *example)
{
	if (reader->token->kind != TOKEN_TEXT)
		reader_unexpected(reader, arena_format(reader->arena, "text in single quotes, such as '%s'", example));
	if (!*reader->token->text)
		reader_fail(reader, reader->token->span, "%s cannot be empty", reader->token[-1].text);
	return reader_take(reader)->text;
}

/* column := name type [PATH text] */
static struct schema_column parse_column(struct token_reader *reader, const struct schema_column *earlier, size_t count)
{
	const struct token *name = reader_expect_name(reader, "a column");
	struct schema_column column = { .name = name->text };

	if (count == SCHEMA_COLUMN_LIMIT)
		reader_fail(reader, name->span, "a stream can have at most %d columns", SCHEMA_COLUMN_LIMIT);
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(earlier[i].name, name->text))
			reader_fail(reader, name->span, "the column '%s' is declared twice",
				    reader_excerpt(reader, name->span));
	column.type = expression_parse_type(reader);
	if (reader_accept(reader, "PATH"))
		column.path = parse_text(reader, "source/@addr");
	return column;
}

/* schema := ( column, ... ) [ELEMENT text] */
static struct schema parse_schema(struct token_reader *reader, const char *name)
{
	struct schema schema = { .name = name };
	struct schema_column *columns = NULL;

	if (token_is(reader->token, "AS"))
		reader_fail(
			reader, reader->token->span,
			"CREATE STREAM declares the columns of rows from outside; to name a query, write CREATE VIEW");
	reader_expect(reader, "(");
	do
		arena_append(reader->arena, columns, schema.count, parse_column(reader, columns, schema.count));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, ")"))
		reader_unexpected(reader, "',' or ')'");
	schema.columns = columns;
	if (reader_accept(reader, "ELEMENT"))
		schema.element = parse_text(reader, "alert");
	return schema;
}

/* definition := CREATE (VIEW name AS query | STREAM name schema | SYNOPSIS name synopsis
 *                        | ALERT name [FOR duration] AS query) */
static struct ast_definition parse_definition(struct token_reader *reader, const struct ast_script *script)
{
	struct span first = reader_take(reader)->span;

	if (token_is(reader->token, "TABLE"))
		reader_fail(
			reader, reader->token->span,
			"there is no CREATE TABLE; give --table NAME=FILE, and CREATE STREAM NAME to set its types");

	bool alert = reader_accept(reader, "ALERT"), view = alert || reader_accept(reader, "VIEW");
	bool synopsis = !view && reader_accept(reader, "SYNOPSIS");

	if (!view && !synopsis && !reader_accept(reader, "STREAM"))
		reader_unexpected(reader, "VIEW, STREAM, SYNOPSIS or ALERT");

	struct ast_definition definition = select_parse_new_name(reader, script->definitions, script->definition_count);

	definition.alert = alert;
	if (alert && reader_accept(reader, "FOR") && !expression_parse_duration(reader, &definition.hold))
		reader_unexpected(reader, "a duration, such as 10s");
	if (view) {
		select_expect_as(reader);
		definition.query = select_parse_query(reader);
	} else if (synopsis) {
		definition.synopsis = sample_clause_parse_synopsis(reader);
	} else {
		definition.schema = parse_schema(reader, definition.name);
	}
	definition.statement = reader_since(reader, first);
	return definition;
}

static void expect_statement_end(struct token_reader *reader)
{
	static const char *const openers[] = { "SELECT", "CREATE", "WITH", "ISTREAM", "DSTREAM", "RSTREAM", NULL };

	if (token_among(reader->token, openers))
		reader_fail(reader, reader->token->span, "expected ';' before the next statement");
	if (reader->token->kind != TOKEN_END && !token_is(reader->token, ";"))
		select_fail_after(reader, "the next clause or the end of the query");
}

static void parse_only_query(struct token_reader *reader, struct ast_script *script)
{
	struct ast_query *query = select_parse_query(reader);

	if (script->query)
		reader_fail(reader, query->span,
			    "only one query can run at a time; run each by itself, or join them with UNION ALL");
	script->query = query;
}

/* script := [statement] [; [statement]]...
 * statement := definition | query */
static struct ast_script *parse_statements(struct token_reader *reader)
{
	struct ast_script *script = arena_new(reader->arena, struct ast_script, 1);

	while (reader->token->kind != TOKEN_END) {
		if (reader_accept(reader, ";"))
			continue;
		reader->deepest = 1;
		if (reader_sees(reader, "CREATE"))
			arena_append(reader->arena, script->definitions, script->definition_count,
				     parse_definition(reader, script));
		else
			parse_only_query(reader, script);
		expect_statement_end(reader);
	}
	if (script->query || script->definition_count)
		return script;
	error_set(reader->error, ERROR_USAGE, "the query is empty");
	return NULL;
}

struct ast_script *parse_script(struct arena *arena, const char *text, size_t length, struct error *error)
{
	if (length > QUERY_SIZE_LIMIT) {
		error_set(error, ERROR_USAGE, "the query is longer than the limit of %d KiB", QUERY_SIZE_LIMIT >> 10);
		return NULL;
	}

	const struct token *tokens = lexer_scan(arena, text, length);
	struct token_reader reader = { .arena = arena, .text = text, .first = tokens, .token = tokens, .error = error };

	if (setjmp(reader.failed))
		return NULL;
	return parse_statements(&reader);
}
