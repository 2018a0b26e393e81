#include "cql/syntax/select.h"

#include "cql/syntax/expression.h"
#include "cql/syntax/keyword.h"
#include "cql/syntax/parser.h"
#include "cql/syntax/sample_clause.h"
#include "cql/syntax/window_clause.h"

#include <string.h>
#include <sys/param.h>

static const char *const stream_words[] = { "ISTREAM", "DSTREAM", "RSTREAM", NULL }; /* from STREAM_INSERTS on */

static bool starts_stream(const struct token *token)
{
	return token_among(token, stream_words) && token_is(token + 1, "(");
}

bool select_sees_subquery(const struct token_reader *reader)
{
	const struct token *inner = reader->token + 1;

	if (!token_is(reader->token, "("))
		return false;
	if (token_is(inner, "SELECT"))
		return !keyword_stands_alone(inner) || token_is(inner + 1, "ALL") || token_is(inner + 1, "*");
	return starts_stream(inner) || (token_is(inner, "WITH") && !keyword_stands_alone(inner));
}

void select_fail_after(struct token_reader *reader, const char *expected)
{
	static const char *const clauses[] = { "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OUTPUT", NULL };
	static const char *const operators[] = { "UNION", "EXCEPT", NULL };
	static const char *const joins[] = { "JOIN", "LEFT", "INNER", "CROSS", NULL };
	const struct token *token = reader->token;

	if (token_among(token, clauses))
		reader_fail(reader, token->span,
			    "%s is out of place; the order is WHERE, GROUP BY, HAVING, ORDER BY, LIMIT, OUTPUT EVERY, "
			    "each at most once",
			    token->text);
	if (token_among(token, operators))
		reader_fail(reader, token->span,
			    "ORDER BY, LIMIT and OUTPUT EVERY follow the last SELECT; to give one its own, put it in "
			    "brackets");
	if (token_among(token, joins))
		reader_fail(reader, token->span, "a join is part of FROM, and goes before WHERE");
	if (token_is(token, "SAMPLE"))
		reader_fail(reader, token->span, "a source takes one SAMPLE, directly after its name and window");
	if (token_is(token, "FILL"))
		reader_fail(reader, token->span,
			    "FILL goes directly after the list of GROUP BY or the last source, and only once");
	if (token_is(token, "["))
		reader_fail(reader, token->span, "a source takes one window, directly after its name");
	reader_unexpected(reader, expected);
}

static void close_query(struct token_reader *reader)
{
	if (!reader_accept(reader, ")"))
		select_fail_after(reader, "the next clause or ')'");
}

/* Every cycle in the grammar that avoids expressions passes through here. */
static struct ast_query *parse_nested(struct token_reader *reader)
{
	struct span first = reader->token->span;
	unsigned outer_nesting = reader->query_nesting, outer_deepest = reader->deepest;

	if (++reader->nesting >= QUERY_DEPTH_LIMIT)
		reader_too_deep(reader, first, "query");
	reader->query_nesting = reader->nesting;
	reader->deepest = 1;

	struct ast_query *query = select_parse_query(reader);

	if (query->depth >= QUERY_DEPTH_LIMIT)
		reader_too_deep(reader, first, "query");
	reader->deepest = MAX(outer_deepest, query->depth + 1);
	reader->query_nesting = outer_nesting;
	reader->nesting--;
	return query;
}

/* subquery := ( query ) */
struct ast_query *select_parse_subquery(struct token_reader *reader)
{
	reader_expect(reader, "(");

	struct ast_query *query = parse_nested(reader);

	close_query(reader);
	return query;
}

static void refuse_keyword_as_alias(struct token_reader *reader, const struct token *word)
{
	reader_fail(reader, word->span, "%s means nothing here; if it is meant as a name, write AS before it",
		    word->text);
}

/* FILL is left for the SELECT. */
static const char *parse_bare_source_alias(struct token_reader *reader)
{
	const struct token *word = reader->token;
	bool doubtful = keyword_is_doubtful_source_alias(reader->first, word);

	if (doubtful && token_is(word, "FILL"))
		return NULL;
	reader_take_bare_alias(reader);
	window_clause_refuse_bare(reader);
	if (doubtful)
		refuse_keyword_as_alias(reader, word);
	return word->text;
}

/* source := (name | subquery | stream) ([window] [sample] [[AS] alias] | [AS] alias [window] [sample]) */
static struct ast_source parse_source(struct token_reader *reader)
{
	static const char *const foreign_joins[] = { "ANTI", "SEMI", "ASOF", NULL };
	struct ast_source source = { .span = reader->token->span };

	if (token_is(reader->token, "("))
		source.query = select_parse_subquery(reader);
	else if (starts_stream(reader->token))
		source.query = parse_nested(reader);
	else if (keyword_is_source_name(reader->token))
		source.name = reader_take(reader)->text;
	else
		reader_unexpected(reader, "the name of a stream, such as packets");
	source.span = reader_since(reader, source.span);
	if (token_is(reader->token, "["))
		source.window = window_clause_parse(reader);
	sample_clause_parse(reader, &source);
	/* As an alias, the word would make it quietly an inner join. */
	if (token_among(reader->token, foreign_joins) && token_is(reader->token + 1, "JOIN"))
		reader_fail(reader, reader->token->span, "there is no %s JOIN; use JOIN, LEFT JOIN or [NOT] IN (query)",
			    reader->token->text);
	if (reader_accept(reader, "AS")) {
		source.alias = reader_expect_name(reader, "a name")->text;
	} else if (keyword_is_source_alias(reader->token)) {
		source.alias = parse_bare_source_alias(reader);
	}
	if (source.window.kind == WINDOW_NONE && token_is(reader->token, "["))
		source.window = window_clause_parse(reader);
	sample_clause_parse(reader, &source);
	return source;
}

static void refuse_other_joins(struct token_reader *reader)
{
	static const char *const advice[][2] = {
		{ "RIGHT", "there is no RIGHT JOIN; swap the two sources and write LEFT JOIN" },
		{ "FULL", "there is no FULL JOIN; write a LEFT JOIN, then UNION ALL the other source's rows that "
			  "have no match" },
		{ "NATURAL", "there is no NATURAL JOIN; name the columns, as in JOIN b USING (column)" },
		{ "OUTER", "OUTER JOIN needs its side; write LEFT JOIN" },
	};

	for (size_t i = 0; i < LENGTH(advice); i++)
		if (token_is(reader->token, advice[i][0]))
			reader_fail(reader, reader->token->span, "%s", advice[i][1]);
}

/* condition := ON expression | USING ( name, ... ) */
static void parse_condition(struct token_reader *reader, struct ast_source *source)
{
	if (reader_accept(reader, "ON")) {
		source->on = expression_parse(reader);
		return;
	}
	if (!reader_accept(reader, "USING"))
		reader_unexpected(reader, "ON or USING");
	reader_expect(reader, "(");
	do
		arena_append(reader->arena, source->usings, source->using_count, expression_parse_column(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, ")"))
		reader_unexpected(reader, "',' or ')'");
}

/* join := (, | CROSS JOIN) source | [ALL] [INNER | LEFT [OUTER]] JOIN source condition
 * False, with nothing taken, if there is none. */
static bool parse_join(struct token_reader *reader, struct ast_source *source)
{
	const struct token *first = reader->token;
	bool cross = reader_accept(reader, "CROSS");

	if (cross)
		reader_expect(reader, "JOIN");
	if (cross || reader_accept(reader, ",")) {
		*source = parse_source(reader);
		if (token_is(reader->token, "ON") || token_is(reader->token, "USING"))
			reader_fail(reader, reader->token->span, "%s takes no condition; write JOIN in its place",
				    cross ? "CROSS JOIN" : "a comma");
		return true;
	}

	/* In `FROM s UNOIN ALL SELECT`, the word to blame is the one before. */
	bool all = !token_is(first + 1, "SELECT") && reader_accept(reader, "ALL");
	bool left = reader_accept(reader, "LEFT");

	reader_accept(reader, left ? "OUTER" : "INNER");
	refuse_other_joins(reader);
	if (reader->token == first && !reader_sees(reader, "JOIN"))
		return false;
	reader_expect(reader, "JOIN");
	*source = parse_source(reader);
	source->join = left ? JOIN_LEFT : JOIN_INNER;
	source->all = all;
	parse_condition(reader, source);
	return true;
}

/* sources := source [join]... */
static void parse_sources(struct token_reader *reader, struct ast_select *select)
{
	struct ast_source source = parse_source(reader);

	do
		arena_append(reader->arena, select->sources, select->source_count, source);
	while (parse_join(reader, &source));
}

/* item := star | expression [[AS] alias] */
static struct ast_item parse_item(struct token_reader *reader)
{
	struct ast_item item = { .expression = expression_parse_star(reader) };

	if (item.expression)
		return item;
	if (starts_stream(reader->token))
		reader_fail(reader, reader->token->span, "%s goes around the whole query, as in %s(SELECT ...)",
			    reader->token->text, reader->token->text);
	item.expression = expression_parse(reader);
	if (reader_accept(reader, "AS")) {
		if (token_is(reader->token, "FROM") && !keyword_is_item_alias(reader->token))
			reader_unexpected(reader, "a name");
		item.alias = reader_expect_name(reader, "a name")->text;
	} else if (keyword_is_item_alias(reader->token)) {
		if (keyword_is_doubtful_item_alias(reader->token))
			refuse_keyword_as_alias(reader, reader->token);
		item.alias = reader_take_bare_alias(reader);
	}
	return item;
}

/* groups := BY (ALL | expression, ...) */
static void parse_groups(struct token_reader *reader, struct ast_select *select)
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
}

/* select := SELECT quantifier item, ... FROM sources [FILL] [WHERE expression] [GROUP groups] [FILL] [HAVING
 * expression] */
static struct ast_select parse_select(struct token_reader *reader)
{
	struct ast_select select = { .span = reader->token->span };

	reader_expect(reader, "SELECT");
	select.distinct = expression_parse_quantifier(reader);
	do
		arena_append(reader->arena, select.items, select.item_count, parse_item(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, "FROM"))
		reader_unexpected(reader, "',' or FROM");
	parse_sources(reader, &select);
	select.fill = reader_accept(reader, "FILL");
	if (reader_accept(reader, "WHERE"))
		select.where = expression_parse(reader);
	if (reader_accept(reader, "GROUP"))
		parse_groups(reader, &select);
	select.fill = select.fill || reader_accept(reader, "FILL");
	if (reader_accept(reader, "HAVING"))
		select.having = expression_parse(reader);
	return select;
}

static bool is_lone_select(const struct ast_query *query)
{
	return query->stream == STREAM_DEFAULT && !query->with_count && query->select_count == 1 &&
	       !query->order_count && query->limit < 0 && !query->every_span.length;
}

/* operand := select | subquery, which is SELECT * FROM subquery unless the brackets change nothing */
static struct ast_select parse_operand(struct token_reader *reader)
{
	struct ast_select select = { .span = reader->token->span };

	if (!token_is(reader->token, "("))
		return parse_select(reader);

	struct ast_query *query = select_parse_subquery(reader);

	if (is_lone_select(query))
		return query->selects[0];

	struct ast *star = arena_new(reader->arena, struct ast, 1);

	*star = (struct ast){ .kind = AST_STAR, .name = "*", .span = select.span, .mark = select.span, .depth = 1 };
	arena_append(reader->arena, select.items, select.item_count, (struct ast_item){ .expression = star });
	arena_append(reader->arena, select.sources, select.source_count,
		     (struct ast_source){ .query = query, .span = reader_since(reader, select.span) });
	return select;
}

/* operator := UNION ALL | EXCEPT [DISTINCT]
 * False, with nothing taken, if there is none. */
static bool parse_operator(struct token_reader *reader, bool *except)
{
	struct span word = reader->token->span;

	if (token_is(reader->token, "INTERSECT"))
		reader_fail(reader, word,
			    "there is no INTERSECT; write SELECT DISTINCT ... WHERE x IN (query), or a JOIN");
	*except = reader_accept(reader, "EXCEPT");
	if (*except && token_is(reader->token, "ALL"))
		reader_fail(reader, word, "there is no EXCEPT ALL; to keep duplicates, write WHERE x NOT IN (query)");
	if (*except) {
		reader_accept(reader, "DISTINCT");
		return true;
	}
	if (!reader_accept(reader, "UNION"))
		return false;
	if (!reader_accept(reader, "ALL"))
		reader_fail(reader, word,
			    "UNION needs ALL; to drop duplicates, write SELECT DISTINCT * FROM (... UNION ALL ...)");
	return true;
}

/* order := expression [ASC | DESC] [NULLS (FIRST | LAST)] */
static struct ast_order parse_order(struct token_reader *reader)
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

struct ast_definition select_parse_new_name(struct token_reader *reader, const struct ast_definition *earlier,
					    size_t count)
{
	if (token_is(reader->token, "AS") && !token_is(reader->token + 1, "AS"))
		reader_unexpected(reader, "a name");

	const struct token *name = reader_expect_name(reader, "a name");

	if (count == QUERY_DEFINITION_LIMIT)
		reader_fail(reader, name->span, "at most %d names can be defined together", QUERY_DEFINITION_LIMIT);
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(earlier[i].name, name->text))
			reader_fail(reader, name->span, "'%s' is defined twice", reader_excerpt(reader, name->span));
	return (struct ast_definition){ .name = name->text, .span = name->span };
}

void select_expect_as(struct token_reader *reader)
{
	if (token_is(reader->token, "(") && !select_sees_subquery(reader))
		reader_fail(reader, reader->token->span, "name the columns in the SELECT, each with AS");
	reader_expect(reader, "AS");
}

/* withs := [WITH name AS subquery, ...] */
static void parse_withs(struct token_reader *reader, struct ast_query *query)
{
	if (!reader_accept(reader, "WITH"))
		return;
	if (token_is(reader->token, "RECURSIVE") && !token_is(reader->token + 1, "AS"))
		reader_fail(reader, reader->token->span,
			    "there is no WITH RECURSIVE; a name can use only those before it");
	do {
		struct ast_definition with = select_parse_new_name(reader, query->withs, query->with_count);

		select_expect_as(reader);
		with.query = select_parse_subquery(reader);
		with.statement = reader_since(reader, with.span);
		arena_append(reader->arena, query->withs, query->with_count, with);
	} while (reader_accept(reader, ","));
}

/* body := operand [operator operand]... [ORDER BY order, ...] [LIMIT count] output */
static void parse_body(struct token_reader *reader, struct ast_query *query)
{
	bool except = false;

	do {
		if (starts_stream(reader->token))
			reader_fail(reader, reader->token->span,
				    "%s needs brackets around it here, as in (%s(SELECT ...))", reader->token->text,
				    reader->token->text);

		struct ast_select select = parse_operand(reader);

		select.except = except;
		arena_append(reader->arena, query->selects, query->select_count, select);
	} while (parse_operator(reader, &except));
	if (reader_accept(reader, "ORDER")) {
		reader_expect(reader, "BY");
		do
			arena_append(reader->arena, query->orders, query->order_count, parse_order(reader));
		while (reader_accept(reader, ","));
	}
	query->limit = reader_accept(reader, "LIMIT") ? reader_expect_count(reader) : -1;
	window_clause_parse_output(reader, query);
}

/* stream := (ISTREAM | DSTREAM | RSTREAM) ( withs body )
 * False, with nothing taken, if there is none. */
static bool parse_stream(struct token_reader *reader, struct ast_query *query)
{
	size_t word = 0;

	while (stream_words[word] && !reader_accept(reader, stream_words[word]))
		word++;
	if (!stream_words[word])
		return false;
	query->stream = (enum ast_stream)(STREAM_INSERTS + word);
	reader_expect(reader, "(");
	parse_withs(reader, query);
	parse_body(reader, query);
	close_query(reader);
	return true;
}

/* Removes brackets around a whole query. parse_operand wrapped it in a SELECT, whose span is the opening bracket. */
static struct ast_query *without_brackets(const struct token_reader *reader, struct ast_query *query)
{
	const struct ast_select *select = &query->selects[0];

	return is_lone_select(query) && reader->text[select->span.start] == '(' ? select->sources[0].query : query;
}

/* query := withs (body | stream output) */
struct ast_query *select_parse_query(struct token_reader *reader)
{
	static const char *const inner_words[] = { "ORDER", "LIMIT", "UNION", "EXCEPT", NULL };
	struct ast_query *query = arena_new(reader->arena, struct ast_query, 1);
	const struct token *first = reader->token;
	/* In `FROM ISTREAM(...) LIMIT 1`, what follows belongs to the query around it. */
	bool is_source = reader->nesting && !token_is(first - 1, "(");

	parse_withs(reader, query);
	if (!parse_stream(reader, query)) {
		parse_body(reader, query);
	} else if (!is_source) {
		if (token_among(reader->token, inner_words))
			reader_fail(reader, reader->token->span, "%s goes inside the brackets of %s",
				    reader->token->text, stream_words[query->stream - STREAM_INSERTS]);
		if (!query->every_span.length)
			window_clause_parse_output(reader, query);
	}
	query->span = reader_since(reader, first->span);
	query->depth = reader->deepest;
	return without_brackets(reader, query);
}
