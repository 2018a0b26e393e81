#include "cql/syntax/parser.h"

#include "cql/syntax/expression.h"
#include "cql/syntax/keyword.h"
#include "cql/types/moment.h"

#include <string.h>

/* A part of the language that is not built, by the token that starts it. A list ends with a NULL token. */
struct unbuilt {
	const char *token, *feature;
};

static const struct unbuilt unbuilt_statements[] = {
	{ "CREATE", "CREATE" },   { "WITH", "WITH" },       { "ISTREAM", "ISTREAM" },
	{ "DSTREAM", "DSTREAM" }, { "RSTREAM", "RSTREAM" }, { NULL, NULL },
};

static const struct unbuilt unbuilt_windows[] = {
	{ "NOW", "a NOW window" },
	{ "SINCE", "a SINCE window" },
	{ "FROM", "a FROM ... TO window" },
	{ "ROWS", "a ROWS window" },
	{ "PARTITION", "a PARTITION BY ... ROWS window" },
	{ NULL, NULL },
};

static const struct unbuilt unbuilt_after_source[] = {
	{ "SAMPLE", "SAMPLE" }, { ",", "JOIN" },       { "JOIN", "JOIN" }, { "ALL", "JOIN" },
	{ "LEFT", "JOIN" },     { "RIGHT", "JOIN" },   { "FULL", "JOIN" }, { "INNER", "JOIN" },
	{ "CROSS", "JOIN" },    { "NATURAL", "JOIN" }, { NULL, NULL },
};

static const struct unbuilt unbuilt_after_select[] = {
	{ "UNION", "UNION" },
	{ "EXCEPT", "EXCEPT" },
	{ "INTERSECT", "INTERSECT" },
	{ NULL, NULL },
};

static void refuse_any(struct reader *reader, const struct unbuilt *list)
{
	for (; list->token; list++)
		if (token_is(reader->token, list->token))
			reader_refuse(reader, list->feature);
}

/* length := duration | unit */
static int64_t parse_length(struct reader *reader)
{
	const struct token *first = reader->token;
	int64_t length = first->kind == TOKEN_WORD ? duration_unit(first->text, strlen(first->text)) : 0;

	if (length)
		reader_take(reader);
	else if (!expression_parse_duration(reader, &length)) {
		if (first->kind != TOKEN_NUMBER)
			reader_unexpected(reader, "a duration, such as 10s");
		reader_take(reader);
		reader_sees(reader, "SECONDS");
		reader_sees(reader, "MINUTES");
		reader_sees(reader, "HOURS");
		reader_unexpected(reader, "a unit of time, such as s or MINUTES");
	}
	if (!length)
		reader_fail(reader, reader_since(reader, first->span), "a window's duration cannot be zero");
	return length;
}

/* window := '[' (TUMBLE length | RANGE UNBOUNDED | RANGE length [SLIDE length]) ']' */
static struct ast_window parse_window(struct reader *reader)
{
	struct ast_window window = { .span = reader_take(reader)->span };

	refuse_any(reader, unbuilt_windows);
	if (reader_accept(reader, "TUMBLE")) {
		window.range = window.slide = parse_length(reader);
	} else if (!reader_accept(reader, "RANGE")) {
		reader_unexpected(reader, "TUMBLE or RANGE");
	} else if (!reader_accept(reader, "UNBOUNDED")) {
		window.range = parse_length(reader);
		if (reader_accept(reader, "SLIDE"))
			window.slide = parse_length(reader);
	}
	reader_expect(reader, "]");
	window.span = reader_since(reader, window.span);
	return window;
}

/* source := name [window] [[AS] alias] | name [AS] alias window */
static struct ast_source parse_source(struct reader *reader)
{
	expression_refuse_subquery(reader);
	if (!keyword_yields_to_source(reader->token))
		reader_unexpected(reader, "the name of a stream, such as packets");

	const struct token *name = reader_take(reader);
	struct ast_source source = { .name = name->text, .span = name->span };

	if (token_is(reader->token, "["))
		source.window = parse_window(reader);
	if (reader_accept(reader, "AS"))
		source.alias = reader_expect_name(reader, "a name")->text;
	else if (keyword_yields_to_source(reader->token))
		source.alias = reader_take_bare_alias(reader);
	if (!source.window.span.length && token_is(reader->token, "["))
		source.window = parse_window(reader);
	if (source.alias && (!strcasecmp(source.alias, "TUMBLE") || !strcasecmp(source.alias, "RANGE")) &&
	    (reader->token->kind == TOKEN_DURATION || reader->token->kind == TOKEN_NUMBER))
		reader_fail(reader, reader->token[-1].span, "a window goes in square brackets, as in [TUMBLE 1s]");
	refuse_any(reader, unbuilt_after_source);
	return source;
}

/* item := star | expression [[AS] alias] */
static struct ast_item parse_item(struct reader *reader)
{
	struct ast_item item = { .expression = expression_parse_star(reader) };

	if (item.expression)
		return item;
	item.expression = expression_parse(reader);
	if (reader_accept(reader, "AS")) {
		if (token_is(reader->token, "FROM") && !keyword_yields_to_item_alias(reader->token))
			reader_unexpected(reader, "a name");
		item.alias = reader_expect_name(reader, "a name")->text;
	} else if (keyword_yields_to_item_alias(reader->token)) {
		item.alias = reader_take_bare_alias(reader);
	}
	return item;
}

/* groups := BY (ALL | expression, ...) */
static void parse_groups(struct reader *reader, struct ast_select *select)
{
	reader_expect(reader, "BY");

	const struct token *next = reader->token + 1;

	select->group_by_all = (next->kind != TOKEN_SYMBOL || token_is(next, ";") || token_is(next, ")")) &&
			       reader_accept(reader, "ALL");
	if (!select->group_by_all) {
		do
			arena_append(reader->arena, select->groups, select->group_count, expression_parse(reader));
		while (reader_accept(reader, ","));
	}
	if (token_is(reader->token, "FILL"))
		reader_refuse(reader, "FILL");
}

/* select := SELECT quantifier item, ... FROM source [WHERE expression] [GROUP groups] [HAVING expression] */
static struct ast_select *parse_select(struct reader *reader)
{
	struct ast_select *select = arena_new(reader->arena, struct ast_select, 1);

	reader_expect(reader, "SELECT");
	expression_parse_quantifier(reader);
	do
		arena_append(reader->arena, select->items, select->item_count, parse_item(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, "FROM"))
		reader_unexpected(reader, "',' or FROM");
	select->source = parse_source(reader);
	if (reader_accept(reader, "WHERE"))
		select->where = expression_parse(reader);
	if (reader_accept(reader, "GROUP"))
		parse_groups(reader, select);
	if (reader_accept(reader, "HAVING"))
		select->having = expression_parse(reader);
	return select;
}

/* order := expression [ASC | DESC] [NULLS (FIRST | LAST)] */
static struct ast_order parse_order(struct reader *reader)
{
	struct ast_order order = { .expression = expression_parse(reader) };

	order.descending = !reader_accept(reader, "ASC") && reader_accept(reader, "DESC");
	order.nulls_first = !order.descending;
	if (reader_accept(reader, "NULLS")) {
		order.nulls_first = reader_accept(reader, "FIRST");
		if (!order.nulls_first && !reader_accept(reader, "LAST"))
			reader_unexpected(reader, "FIRST or LAST");
	}
	return order;
}

static int64_t parse_count(struct reader *reader)
{
	const struct token *token = reader->token;

	if (token->kind != TOKEN_NUMBER || token->value.type != TYPE_INT || token->value.integer < 0)
		reader_unexpected(reader, "a whole number of rows");
	return reader_take(reader)->value.integer;
}

/* body := select [ORDER BY order, ...] [LIMIT count] */
static struct ast_select *parse_body(struct reader *reader)
{
	struct ast_select *select = parse_select(reader);

	refuse_any(reader, unbuilt_after_select);
	if (reader_accept(reader, "ORDER")) {
		reader_expect(reader, "BY");
		do
			arena_append(reader->arena, select->orders, select->order_count, parse_order(reader));
		while (reader_accept(reader, ","));
	}
	select->limit = reader_accept(reader, "LIMIT") ? parse_count(reader) : -1;
	if (token_is(reader->token, "OUTPUT"))
		reader_refuse(reader, "OUTPUT EVERY");
	return select;
}

static void expect_statement_end(struct reader *reader)
{
	static const char *const clauses[] = { "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", NULL };
	const struct token *token = reader->token;

	if (token->kind == TOKEN_END || token_is(token, ";"))
		return;
	if (token_among(token, clauses))
		reader_fail(
			reader, token->span,
			"%s is out of place; the order is WHERE, GROUP BY, HAVING, ORDER BY, LIMIT, each at most once",
			token->text);
	if (token_is(token, "["))
		reader_fail(reader, token->span, "a source takes one window, directly after its name");
	reader_unexpected(reader, "the next clause or the end of the query");
}

/* statements := [body] [; [body]]...
 * The last one is the query. */
static struct ast_select *parse_statements(struct reader *reader)
{
	struct ast_select *query = NULL;

	while (reader->token->kind != TOKEN_END) {
		if (reader_accept(reader, ";"))
			continue;
		refuse_any(reader, unbuilt_statements);
		query = parse_body(reader);
		expect_statement_end(reader);
	}
	if (!query)
		error_set(reader->error, ERROR_USAGE, "the query is empty");
	return query;
}

struct ast_select *parse_query(struct arena *arena, const char *text, size_t length, struct error *error)
{
	if (length > QUERY_SIZE_LIMIT) {
		error_set(error, ERROR_USAGE, "the query is longer than the limit of %d KiB", QUERY_SIZE_LIMIT >> 10);
		return NULL;
	}

	struct reader reader = {
		.arena = arena, .text = text, .token = lexer_scan(arena, text, length), .error = error
	};

	if (setjmp(reader.failed))
		return NULL;
	return parse_statements(&reader);
}
