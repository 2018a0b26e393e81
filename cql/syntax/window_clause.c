#include "cql/syntax/window_clause.h"

#include "cql/syntax/expression.h"
#include "cql/types/time_parse.h"

#include <string.h>

/* length := duration | unit
 * `subject` is what cannot be zero. */
static int64_t parse_length(struct token_reader *reader, const char *subject)
{
	const struct token *first = reader->token;
	int64_t length = first->kind == TOKEN_WORD ? duration_unit(first->text, strlen(first->text)) : 0;

	if (length && duration_is_ambiguous(first->text, strlen(first->text)))
		reader_fail(reader, first->span, DURATION_AMBIGUITY);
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
		reader_fail(reader, reader_since(reader, first->span), "%s cannot be zero", subject);
	return length;
}

static int64_t parse_row_count(struct token_reader *reader, const char *subject)
{
	int64_t count = reader_expect_count(reader);

	if (!count)
		reader_fail(reader, reader->token[-1].span, "%s cannot be zero", subject);
	return count;
}

/* range := UNBOUNDED | length [SLIDE length] */
static void parse_range(struct token_reader *reader, struct ast_window *window)
{
	window->kind = reader_accept(reader, "UNBOUNDED") ? WINDOW_UNBOUNDED : WINDOW_RANGE;
	if (window->kind == WINDOW_UNBOUNDED)
		return;
	if (reader->token->kind == TOKEN_NUMBER && token_is(reader->token + 1, "ROWS"))
		reader_fail(reader, reader->token->span, "RANGE takes a duration; for rows, write [ROWS %s]",
			    reader_excerpt(reader, reader->token->span));
	window->range = parse_length(reader, "a window's duration");
	if (reader_accept(reader, "SLIDE"))
		window->slide = parse_length(reader, "a window's duration");
}

/* rows := [count | UNBOUNDED] */
static void parse_rows(struct token_reader *reader, struct ast_window *window)
{
	if (!window->partition_count && reader_accept(reader, "UNBOUNDED")) {
		window->kind = WINDOW_UNBOUNDED;
		return;
	}
	window->kind = WINDOW_ROWS;
	window->rows =
		token_is(reader->token, "]") ? WINDOW_DEFAULT_ROWS : parse_row_count(reader, "a window's row count");
}

/* partitions := BY expression, ... ROWS rows */
static void parse_partitions(struct token_reader *reader, struct ast_window *window)
{
	reader_expect(reader, "BY");
	do
		arena_append(reader->arena, window->partitions, window->partition_count, expression_parse(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, "ROWS"))
		reader_unexpected(reader, "',' or ROWS");
	parse_rows(reader, window);
}

/* The lexer has made text of a time that was typed without quotes. */
static struct ast *parse_time(struct token_reader *reader)
{
	if (token_is(reader->token, "]") || token_is(reader->token, "TO"))
		reader_unexpected(reader, "a time, such as 03:10 or -2h");
	return expression_parse(reader);
}

/* window := '[' (TUMBLE length | RANGE range | NOW | SINCE time | FROM time TO time | ROWS rows
 *                | PARTITION partitions) ']' */
struct ast_window window_clause_parse(struct token_reader *reader)
{
	struct ast_window window = { .kind = WINDOW_RANGE, .span = reader_take(reader)->span };

	if (reader_accept(reader, "TUMBLE")) {
		window.range = window.slide = parse_length(reader, "a window's duration");
	} else if (reader_accept(reader, "RANGE")) {
		parse_range(reader, &window);
	} else if (reader_accept(reader, "NOW")) {
		window.range = SECOND;
	} else if (reader_accept(reader, "SINCE")) {
		window.kind = WINDOW_SINCE;
		window.from = parse_time(reader);
	} else if (reader_accept(reader, "FROM")) {
		window.kind = WINDOW_BETWEEN;
		window.from = parse_time(reader);
		reader_expect(reader, "TO");
		window.to = parse_time(reader);
	} else if (reader_accept(reader, "ROWS")) {
		parse_rows(reader, &window);
	} else if (reader_accept(reader, "PARTITION")) {
		parse_partitions(reader, &window);
	} else {
		reader_unexpected(reader, "TUMBLE, RANGE, NOW, SINCE, FROM, ROWS or PARTITION BY");
	}
	if (token_is(reader->token, "SLIDE") && !window.range)
		reader_fail(
			reader, reader->token->span,
			"only a RANGE of some duration takes a SLIDE; to print less often, end the query with OUTPUT "
			"EVERY");
	reader_expect(reader, "]");
	window.span = reader_since(reader, window.span);
	return window;
}

/* output := [OUTPUT EVERY (count ROWS | length)] */
void window_clause_parse_output(struct token_reader *reader, struct ast_query *query)
{
	static const char *const row_words[] = { "ROWS", "ROW", NULL };
	struct span first = reader->token->span;

	if (!reader_accept(reader, "OUTPUT"))
		return;
	reader_expect(reader, "EVERY");

	const struct token *amount = reader->token;

	if (amount->kind == TOKEN_NUMBER && !duration_unit(amount[1].text, strlen(amount[1].text))) {
		query->every_rows = parse_row_count(reader, "OUTPUT EVERY");
		reader_sees(reader, "SECONDS");
		reader_sees(reader, "MINUTES");
		reader_sees(reader, "ROWS");
		if (!token_among(reader->token, row_words))
			reader_unexpected(reader, "ROWS or a unit of time");
		reader_take(reader);
	} else {
		query->every_time = parse_length(reader, "OUTPUT EVERY");
	}
	query->every_span = reader_since(reader, first);
}

void window_clause_refuse_bare(struct token_reader *reader)
{
	static const char *const openers[] = { "TUMBLE", "RANGE", "ROWS", "SINCE", "PARTITION", NULL };
	const struct token *word = reader->token - 1, *next = reader->token;

	if (token_among(word, openers) && (next->kind == TOKEN_DURATION || next->kind == TOKEN_NUMBER ||
					   next->kind == TOKEN_TEXT || token_is(next, "BY")))
		reader_fail(reader, word->span, "a window goes in square brackets, as in [TUMBLE 1s]");
}
