#include "cql/syntax/expression.h"

#include "cql/syntax/keyword.h"
#include "cql/syntax/parser.h"
#include "cql/syntax/select.h"
#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"

#include <string.h>
#include <sys/param.h>

/* Loosest first. Each level is a row of operators that group from the left. */
static const char *const arithmetic_levels[][4] = {
	{ "|" }, { "^" }, { "&" }, { "<<", ">>" }, { "+", "-" }, { "*", "/", "%" },
};

static const char *const comparators[] = { "=", "!=", "<", "<=", ">", ">=", "<<=", NULL };

static struct ast *parse_predicate(struct token_reader *reader);
static struct ast *parse_unary(struct token_reader *reader);

static struct ast *begin(struct token_reader *reader, enum ast_kind kind, const char *name, struct span mark)
{
	struct ast *node = arena_new(reader->arena, struct ast, 1);

	*node = (struct ast){ .kind = kind, .name = name, .span = mark, .mark = mark, .depth = 1 };
	return node;
}

static void place_above(struct token_reader *reader, struct ast *node, unsigned depth)
{
	node->depth = MAX(node->depth, depth + 1);
	reader->deepest = MAX(reader->deepest, node->depth);
	if (node->depth > QUERY_DEPTH_LIMIT)
		reader_too_deep(reader, node->mark, "expression");
}

/* Makes `child` count towards the depth and the span of `node`, and returns it. */
static struct ast *adopt(struct token_reader *reader, struct ast *node, struct ast *child)
{
	place_above(reader, node, child->depth);
	node->span.start = MIN(node->span.start, child->span.start);
	return child;
}

static void add_argument(struct token_reader *reader, struct ast *node, struct ast *argument)
{
	arena_append(reader->arena, node->args, node->count, adopt(reader, node, argument));
}

/* The node ends with the last token taken. */
static struct ast *finish(struct token_reader *reader, struct ast *node)
{
	node->span = reader_since(reader, node->span);
	return node;
}

static struct ast *begin_operator(struct token_reader *reader, const char *name, struct span mark, struct ast *first)
{
	struct ast *node = begin(reader, AST_OPERATOR, name, mark);

	add_argument(reader, node, first);
	return node;
}

static struct ast *literal(struct token_reader *reader, struct span first, struct value value)
{
	struct ast *node = begin(reader, AST_LITERAL, NULL, reader_since(reader, first));

	node->value = value;
	return node;
}

static bool is_unit(const struct token *token)
{
	return token->kind == TOKEN_WORD && duration_unit(token->text, strlen(token->text));
}

/* duration := DURATION | [INTERVAL] NUMBER unit | INTERVAL (DURATION | TEXT [unit]) */
bool expression_parse_duration(struct token_reader *reader, int64_t *duration)
{
	const struct token *first = reader->token;
	bool interval = token_is(first, "INTERVAL");
	const struct token *amount = first + interval;
	bool quoted = interval && amount->kind == TOKEN_TEXT;
	bool has_unit = (quoted || amount->kind == TOKEN_NUMBER) && is_unit(amount + 1);

	if (amount->kind != TOKEN_DURATION && !quoted && !has_unit)
		return false;
	while (reader->token <= amount + has_unit)
		reader_take(reader);

	const char *text = arena_format(reader->arena, "%s %s", amount->text, has_unit ? amount[1].text : "");

	if (duration_is_ambiguous(text, strlen(text)))
		reader_fail(reader, reader_since(reader, first->span), DURATION_AMBIGUITY);
	if (!duration_parse(text, strlen(text), duration))
		reader_fail(reader, reader_since(reader, first->span),
			    "'%s' is not a duration: it must be plain digits that come to whole nanoseconds, under 292 "
			    "years",
			    reader_excerpt(reader, reader_since(reader, first->span)));
	return true;
}

/* In `SELECT len * 2 d, ...` and `SELECT x * 1000 ms FROM`, the short word is an alias. */
static bool precedes_short_alias(const struct token_reader *reader, const struct token *token)
{
	return reader->nesting == reader->query_nesting + 1 && token->kind == TOKEN_NUMBER && is_unit(token + 1) &&
	       strlen(token[1].text) <= 2 && (token_is(token + 2, ",") || token_is(token + 2, "FROM"));
}

/* NULL if there is none. */
static struct ast *parse_duration(struct token_reader *reader)
{
	const struct token *first = reader->token;
	int64_t duration;

	if (precedes_short_alias(reader, first) || !expression_parse_duration(reader, &duration))
		return NULL;

	struct ast *node = literal(reader, first->span, value_integer(TYPE_INT, duration));

	node->kind = AST_DURATION;
	return node;
}

/* literal := duration | NUMBER | TEXT | ADDRESS | TRUE | FALSE | NULL
 * NULL if there is none. */
static struct ast *parse_literal(struct token_reader *reader)
{
	const struct token *token = reader->token;
	struct ast *duration = parse_duration(reader);
	struct value value = token->value;

	if (duration)
		return duration;
	if (token->kind == TOKEN_NUMBER && value.type == TYPE_INT && value.integer < 0)
		reader_fail(reader, token->span, "%s is out of range for INT, which has 64 bits",
			    reader_excerpt(reader, token->span));
	if (token_is(token, "TRUE") || token_is(token, "FALSE"))
		value = value_integer(TYPE_BOOL, token_is(token, "TRUE"));
	if (value.type == TYPE_NULL && !token_is(token, "NULL"))
		return NULL;
	return literal(reader, reader_take(reader)->span, value);
}

/* type := name | DOUBLE PRECISION */
enum type expression_parse_type(struct token_reader *reader)
{
	const struct token *name = reader_expect_name(reader, "a type");
	enum type type = type_named(name->text, strlen(name->text));

	if (type == TYPE_NULL) {
		struct suggest meant = { .typed = name->text };
		const char *found = reader_excerpt(reader, name->span);

		for (enum type known = TYPE_INT; known <= TYPE_MAC; known++)
			suggest_offer(&meant, type_name(known));
		if (meant.best)
			reader_fail(reader, name->span, "unknown type '%s'; did you mean %s?", found, meant.best);
		reader_fail(reader, name->span,
			    "unknown type '%s'; the types are INT, FLOAT, BOOL, TEXT, TIME, IP, PREFIX and MAC", found);
	}
	if (token_is(name, "DOUBLE"))
		reader_accept(reader, "PRECISION");
	if (token_is(reader->token, "("))
		reader_fail(reader, reader->token->span, "%s takes no size or precision", type_name(type));
	return type;
}

/* cast := CAST ( expression AS type ) */
static struct ast *parse_cast(struct token_reader *reader)
{
	struct ast *node = begin(reader, AST_CAST, "cast", reader_take(reader)->span);

	reader_expect(reader, "(");
	add_argument(reader, node, expression_parse(reader));
	reader_expect(reader, "AS");
	node->type = expression_parse_type(reader);
	reader_expect(reader, ")");
	return finish(reader, node);
}

/* typed_text := type TEXT */
static struct ast *parse_typed_text(struct token_reader *reader)
{
	struct ast *node = begin(reader, AST_CAST, "cast", reader->token->span);

	node->type = expression_parse_type(reader);
	add_argument(reader, node, parse_literal(reader));
	return finish(reader, node);
}

/* case := CASE [expression] (WHEN expression THEN expression)... [ELSE expression] END */
static struct ast *parse_case(struct token_reader *reader)
{
	struct ast *node = begin(reader, AST_CASE, "case", reader_take(reader)->span);

	if (!token_is(reader->token, "WHEN"))
		node->operand = adopt(reader, node, expression_parse(reader));
	reader_expect(reader, "WHEN");
	do {
		add_argument(reader, node, expression_parse(reader));
		reader_expect(reader, "THEN");
		add_argument(reader, node, expression_parse(reader));
	} while (reader_accept(reader, "WHEN"));
	if (reader_accept(reader, "ELSE"))
		add_argument(reader, node, expression_parse(reader));
	else
		add_argument(reader, node, begin(reader, AST_LITERAL, NULL, reader->token->span));
	reader_expect(reader, "END");
	return finish(reader, node);
}

/* star := [name .] * */
struct ast *expression_parse_star(struct token_reader *reader)
{
	const struct token *first = reader->token;
	bool qualified = token_is_name(first) && token_is(first + 1, ".") && token_is(first + 2, "*");

	if (!qualified && !token_is(first, "*"))
		return NULL;
	if (qualified) {
		reader_take(reader);
		reader_take(reader);
	}

	struct ast *node = begin(reader, AST_STAR, "*", reader_take(reader)->span);

	node->qualifier = qualified ? first->text : NULL;
	node->span = reader_since(reader, first->span);
	return node;
}

/* quantifier := [ALL | DISTINCT] */
bool expression_parse_quantifier(struct token_reader *reader)
{
	const struct token *word = reader->token;

	if ((!token_is(word, "DISTINCT") && !token_is(word, "ALL")) || keyword_stands_alone(word))
		return false;
	return token_is(reader_take(reader), "DISTINCT");
}

struct ast *expression_parse_column(struct token_reader *reader)
{
	const struct token *name = reader_expect_name(reader, "a column");

	return begin(reader, AST_NAME, name->text, name->span);
}

static void open_bracket(struct token_reader *reader)
{
	if (select_sees_subquery(reader))
		reader_fail(reader, reader->token[1].span,
			    "a query cannot stand for a value; join it, as in FROM s, (SELECT ...) AS q, or write x IN "
			    "(query)");
	reader_expect(reader, "(");
}

/* list := expression, ... ) */
static void parse_list(struct token_reader *reader, struct ast *node)
{
	do
		add_argument(reader, node, expression_parse(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, ")"))
		reader_unexpected(reader, "',' or ')'");
}

/* arguments := ( ) | ( quantifier star ) | ( quantifier list */
static void parse_arguments(struct token_reader *reader, struct ast *call)
{
	if (token_is(reader->token - 1, "EXISTS") && select_sees_subquery(reader))
		reader_fail(reader, call->mark, "there is no EXISTS; write x IN (query) or x NOT IN (query)");
	open_bracket(reader);
	if (reader_accept(reader, ")"))
		return;
	call->distinct = expression_parse_quantifier(reader);

	struct ast *star = expression_parse_star(reader);

	if (star && call->distinct)
		reader_fail(reader, star->span, "DISTINCT needs the columns by name, as in COUNT(DISTINCT a, b)");
	if (star) {
		add_argument(reader, call, star);
		reader_expect(reader, ")");
	} else {
		parse_list(reader, call);
	}
}

/* reference := name . name | name [arguments] [FILTER ( WHERE expression )] */
static struct ast *parse_reference(struct token_reader *reader)
{
	const struct token *name = reader_take(reader);
	struct ast *node = begin(reader, AST_NAME, name->text, name->span);

	if (reader_accept(reader, ".")) {
		const struct token *column = reader_expect_name(reader, "a column");

		node->qualifier = name->text;
		node->name = column->text;
		node->mark = column->span;
		return finish(reader, node);
	}
	if (token_is(reader->token, "(")) {
		node->kind = AST_CALL;
		parse_arguments(reader, node);
	}
	if (token_is(reader->token + 1, "(") && reader_accept(reader, "FILTER")) {
		node->kind = AST_CALL;
		reader_expect(reader, "(");
		reader_expect(reader, "WHERE");
		node->filter = adopt(reader, node, expression_parse(reader));
		reader_expect(reader, ")");
	}
	return finish(reader, node);
}

/* primary := literal | ( expression ) | case | cast | typed_text | reference */
static struct ast *parse_primary(struct token_reader *reader)
{
	const struct token *first = reader->token;
	struct ast *node = parse_literal(reader);

	if (node)
		return node;
	if (token_is(first, "(")) {
		open_bracket(reader);
		node = expression_parse(reader);
		reader_expect(reader, ")");
		node->span = reader_since(reader, first->span);
		return node;
	}
	if (token_is(first, "CASE") && !keyword_stands_alone(first))
		return parse_case(reader);
	if (token_is(first, "CAST") && token_is(first + 1, "("))
		return parse_cast(reader);
	if (first->kind == TOKEN_WORD && first[1].kind == TOKEN_TEXT && type_named(first->text, strlen(first->text)))
		return parse_typed_text(reader);
	if (!keyword_is_column_name(first))
		reader_unexpected(reader, "an expression");
	return parse_reference(reader);
}

/* A minus sign is parsed with the number after it, as the smallest INT cannot be written as a positive one. */
static struct ast *parse_negative_number(struct token_reader *reader)
{
	struct span sign = reader_take(reader)->span;
	struct value value = reader_take(reader)->value;

	if (value.type == TYPE_FLOAT)
		value.real = -value.real;
	else if (value.integer != INT64_MIN)
		value.integer = -value.integer;
	return literal(reader, sign, value);
}

static struct ast *parse_prefixed(struct token_reader *reader, const char *name,
				  struct ast *(*parse_operand)(struct token_reader *))
{
	struct span mark = reader_take(reader)->span;

	return finish(reader, begin_operator(reader, name, mark, parse_operand(reader)));
}

/* unary := - NUMBER | (- | + | ~) unary | NOT predicate | primary
 * Every cycle among expressions passes through here, so this is where recursion is bounded. */
static struct ast *parse_unary(struct token_reader *reader)
{
	const struct token *first = reader->token;
	struct ast *node;

	if (++reader->nesting > QUERY_DEPTH_LIMIT)
		reader_too_deep(reader, first->span, "expression");
	if (token_is(first, "-") && first[1].kind == TOKEN_NUMBER &&
	    (!is_unit(first + 2) || precedes_short_alias(reader, first + 1))) {
		node = parse_negative_number(reader);
	} else if (token_is(first, "-")) {
		node = parse_prefixed(reader, "negate", parse_unary);
	} else if (token_is(first, "~")) {
		node = parse_prefixed(reader, "~", parse_unary);
	} else if (token_is(first, "NOT")) {
		node = parse_prefixed(reader, "not", parse_predicate);
	} else if (reader_accept(reader, "+")) {
		node = parse_unary(reader);
		node->span = reader_since(reader, first->span);
	} else {
		node = parse_primary(reader);
	}
	reader->nesting--;
	return node;
}

static bool is_decimal(const struct token *token, const char *digits)
{
	return token->kind == TOKEN_NUMBER && (digits ? !strcmp(token->text, digits) : !strpbrk(token->text, "xX"));
}

/* In PostgreSQL 10^6 and x^2 are powers. Beside the other bit operators, ^ is surely meant as one of them. */
static void refuse_power(struct token_reader *reader, const struct token *symbol, const struct ast *right)
{
	bool among_bits = right->kind == AST_OPERATOR && strchr("&<>", *right->name);

	if (token_is(symbol, "^") && !among_bits && is_decimal(symbol + 1, NULL) &&
	    (is_decimal(symbol - 1, "2") || is_decimal(symbol - 1, "10") || is_decimal(symbol + 1, "2")))
		reader_fail(reader, symbol->span,
			    "^ is exclusive or, not a power; write 1e6, 1 << 20 or x * x, or for exclusive or write "
			    "the number in hexadecimal");
}

/* level := tighter [operator tighter]..., the tightest being unary */
static struct ast *parse_level(struct token_reader *reader, size_t level)
{
	if (level == LENGTH(arithmetic_levels))
		return parse_unary(reader);

	struct ast *node = parse_level(reader, level + 1);

	while (token_among(reader->token, arithmetic_levels[level])) {
		const struct token *symbol = reader_take(reader);

		node = begin_operator(reader, symbol->text, symbol->span, node);
		add_argument(reader, node, parse_level(reader, level + 1));
		refuse_power(reader, symbol, node->args[1]);
		finish(reader, node);
	}
	return node;
}

static struct ast *parse_arithmetic(struct token_reader *reader)
{
	return parse_level(reader, 0);
}

static struct ast *negate_if(struct token_reader *reader, bool negated, struct ast *node)
{
	return negated ? finish(reader, begin_operator(reader, "not", node->mark, node)) : node;
}

/* is := IS [NOT] (NULL | TRUE | FALSE | DISTINCT FROM arithmetic) */
static struct ast *parse_is(struct token_reader *reader, struct ast *subject)
{
	struct ast *node = begin_operator(reader, NULL, reader_take(reader)->span, subject);
	bool negated = reader_accept(reader, "NOT");

	if (reader_accept(reader, "NULL")) {
		node->name = "is null";
	} else if (reader_accept(reader, "TRUE")) {
		node->name = "is true";
	} else if (reader_accept(reader, "FALSE")) {
		node->name = "is false";
	} else if (reader_accept(reader, "DISTINCT")) {
		node->name = "is distinct from";
		reader_expect(reader, "FROM");
		add_argument(reader, node, parse_arithmetic(reader));
	} else {
		reader_unexpected(reader, "NULL, TRUE, FALSE or DISTINCT FROM");
	}
	return negate_if(reader, negated, finish(reader, node));
}

/* null_test := ISNULL | NOTNULL */
static struct ast *parse_null_test(struct token_reader *reader, struct ast *subject)
{
	const struct token *word = reader_take(reader);

	return negate_if(reader, token_is(word, "NOTNULL"),
			 finish(reader, begin_operator(reader, "is null", word->span, subject)));
}

/* match := [NOT] (IN subquery | IN ( list | IN arithmetic | BETWEEN arithmetic AND arithmetic
 *                 | LIKE arithmetic [ESCAPE arithmetic]) */
static struct ast *parse_match(struct token_reader *reader, struct ast *subject)
{
	bool negated = reader_accept(reader, "NOT");
	struct ast *node = begin_operator(reader, NULL, reader->token->span, subject);

	if (reader_accept(reader, "IN")) {
		node->name = "in";
		if (select_sees_subquery(reader)) {
			node->kind = AST_IN_QUERY;
			node->query = select_parse_subquery(reader);
			place_above(reader, node, node->query->depth);
		} else if (token_is(reader->token, "(")) {
			/* Lists can nest without passing through parse_unary, so their depth is counted here. */
			reader->nesting++;
			reader_take(reader);
			parse_list(reader, node);
			reader->nesting--;
		} else {
			add_argument(reader, node, parse_arithmetic(reader));
		}
	} else if (reader_accept(reader, "BETWEEN")) {
		node->name = "between";
		add_argument(reader, node, parse_arithmetic(reader));
		reader_expect(reader, "AND");
		add_argument(reader, node, parse_arithmetic(reader));
	} else if (reader_accept(reader, "LIKE")) {
		node->name = "like";
		add_argument(reader, node, parse_arithmetic(reader));
		if (reader_accept(reader, "ESCAPE"))
			add_argument(reader, node, parse_arithmetic(reader));
	} else {
		reader_unexpected(reader, "IN, BETWEEN or LIKE");
	}
	return negate_if(reader, negated, finish(reader, node));
}

/* comparison := comparator arithmetic */
static struct ast *parse_comparison(struct token_reader *reader, struct ast *left)
{
	const struct token *symbol = reader_take(reader);
	struct ast *node = begin_operator(reader, symbol->text, symbol->span, left);

	add_argument(reader, node, parse_arithmetic(reader));
	/* A BOOL counts as a number, so `60 < len < 100` would be valid and always true. */
	if (token_among(reader->token, comparators))
		reader_fail(reader, reader->token->span,
			    "comparisons cannot be chained; join them with AND, or use BETWEEN");
	return finish(reader, node);
}

/* predicate := arithmetic [comparison | is | null_test | match]...
 * A leading NOT is read by unary, so that it may also follow an operator. It takes in all of this rule. */
static struct ast *parse_predicate(struct token_reader *reader)
{
	struct ast *node = parse_arithmetic(reader);

	for (;;) {
		if (token_among(reader->token, comparators))
			node = parse_comparison(reader, node);
		else if (reader_sees(reader, "IS"))
			node = parse_is(reader, node);
		else if (token_is(reader->token, "ISNULL") || token_is(reader->token, "NOTNULL"))
			node = parse_null_test(reader, node);
		else if (reader_sees(reader, "NOT") || reader_sees(reader, "IN") || reader_sees(reader, "BETWEEN") ||
			 reader_sees(reader, "LIKE"))
			node = parse_match(reader, node);
		else
			return node;
	}
}

/* One node for the whole chain, so that a long one is not deep. */
static struct ast *parse_chain(struct token_reader *reader, const char *keyword, const char *name,
			       struct ast *(*parse_operand)(struct token_reader *))
{
	struct ast *first = parse_operand(reader);

	if (!reader_sees(reader, keyword))
		return first;

	struct ast *node = begin_operator(reader, name, reader->token->span, first);

	while (reader_accept(reader, keyword))
		add_argument(reader, node, parse_operand(reader));
	return finish(reader, node);
}

/* conjunction := predicate [AND predicate]... */
static struct ast *parse_conjunction(struct token_reader *reader)
{
	return parse_chain(reader, "AND", "and", parse_predicate);
}

/* expression := conjunction [OR conjunction]... */
struct ast *expression_parse(struct token_reader *reader)
{
	return parse_chain(reader, "OR", "or", parse_conjunction);
}
