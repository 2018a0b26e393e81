#include "cql/syntax/keyword.h"

#include <strings.h>

#include "cql/syntax/token_reader.h"

/* The words that may follow a source, and so most that may follow an expression. */
static const char *const clause_words[] = {
	"WHERE",     "GROUP",  "HAVING", "ORDER", "LIMIT", "OUTPUT", "UNION", "EXCEPT",
	"INTERSECT", "SAMPLE", "JOIN",   "LEFT",  "RIGHT", "FULL",   "INNER", "CROSS",
	"NATURAL",   "ALL",    "ON",     "USING", "AS",    "OUTER",  NULL,
};

/* The rest that may follow an expression. */
static const char *const joining_words[] = {
	"FROM", "AND", "OR",  "IS",   "IN",    "BETWEEN", "LIKE",   "ESCAPE",  "WHEN", "THEN",
	"ELSE", "END", "ASC", "DESC", "NULLS", "FILL",    "ISNULL", "NOTNULL", NULL,
};

static bool follows_operands(const struct token *token)
{
	static const char *const negatable[] = { "IN", "BETWEEN", "LIKE", NULL };

	if (token->kind == TOKEN_SYMBOL)
		return !token_is(token, "(") && !token_is(token, "~");
	if (token_is(token, "NOT"))
		return token_among(token + 1, negatable);
	return token->kind == TOKEN_END || token_among(token, clause_words) || token_among(token, joining_words);
}

/* The grammar would allow any keyword as a name here. It is not taken as one if the query would then be wrong anyway,
 * so that the message for `SELECT len, FROM packets` is about the missing operand. */
bool keyword_is_column_name(const struct token *token)
{
	static const char *const function_words[] = { "LEFT", "RIGHT", NULL };

	if (token->kind != TOKEN_WORD)
		return token->kind == TOKEN_NAME;
	if (!follows_operands(token) && !token_is(token, "SELECT"))
		return true;
	if (token_among(token, function_words) || follows_operands(token + 1) || token_is(token + 1, "ROWS"))
		return true;
	/* An alias without AS */
	return token_is_name(token + 1) && !token_is(token, "SELECT") &&
	       (token_is(token + 2, ",") || token_is(token + 2, "FROM"));
}

bool keyword_stands_alone(const struct token *token)
{
	const struct token *next = token + 1;

	if (token_is(next, "*"))
		return !token_is(next + 1, "FROM") && !token_is(next + 1, ",") && !token_is(next + 1, ")");
	if (token_is(next, "+") || token_is(next, "-") || token_is(next, "WHEN") || !follows_operands(next))
		return false;
	/* In `ORDER BY case DESC, len` it is not DESC that is the name. */
	if (token_is(token, "CASE") && (token_is(next, "ASC") || token_is(next, "DESC")))
		return !token_is(next + 1, "WHEN");
	return next->kind != TOKEN_WORD || token_is(next, "NOT") || !follows_operands(next + 1);
}

bool keyword_is_item_alias(const struct token *token)
{
	if (token->kind != TOKEN_WORD)
		return token->kind == TOKEN_NAME;
	if (token_is(token + 1, ",") || token_is(token + 1, "FROM"))
		return true;
	/* Before a bracket it is a function that lacks the comma before it. */
	return !follows_operands(token) && !token_is(token + 1, "(");
}

bool keyword_is_source_alias(const struct token *token)
{
	static const char *const closers[] = { ",", ")", ";", "[", "ON", "USING", "WHERE", NULL };
	static const char *const join_sides[] = { "LEFT", "RIGHT", "INNER", "OUTER", NULL };

	if (token_among(token, join_sides))
		return token[1].kind == TOKEN_END || token_among(token + 1, closers) ||
		       (token_among(token + 1, clause_words) && !token_is(token + 1, "JOIN") &&
			!token_is(token + 1, "OUTER"));
	if (token_is(token, "CREATE"))
		return !token_is(token + 1, "VIEW") && !token_is(token + 1, "STREAM") &&
		       !token_is(token + 1, "SYNOPSIS") && !token_is(token + 1, "ALERT");
	return token_is_name(token) && !token_among(token, clause_words) && !token_is(token, "SELECT");
}

/* As with operands, the message for `FROM WHERE a` should be about the missing source. */
bool keyword_is_source_name(const struct token *token)
{
	static const char *const next_parts[] = { "SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT",
						  "JOIN",   "ON",    "USING", "AS",     NULL };

	return token_is_name(token) && (!token_among(token, next_parts) || follows_operands(token + 1));
}

bool keyword_is_doubtful_item_alias(const struct token *token)
{
	static const char *const words[] = { "AND",    "OR",   "ASC",  "DESC",   "DISTINCT", "FILL",
					     "FILTER", "NULL", "OVER", "UNIQUE", NULL };
	static const char *const long_units[] = { "MONTH", "MONTHS", "YEAR", "YEARS", NULL };
	enum token_kind before = token[-1].kind;

	return token_among(token, words) ||
	       (token_among(token, long_units) && (before == TOKEN_NUMBER || before == TOKEN_TEXT));
}

bool keyword_is_doubtful_source_alias(const struct token *first, const struct token *token)
{
	/* The keywords of windows and streams, and those that other dialects put after a source. */
	static const char *const words[] = {
		"TUMBLE",     "RANGE",     "SLIDE",     "ROWS",    "NOW",     "SINCE",   "TODAY",
		"YESTERDAY",  "UNBOUNDED", "PRECEDING", "ISTREAM", "DSTREAM", "RSTREAM", "DISTINCT",
		"NOT",        "ANTI",      "SEMI",      "ANY",     "ASOF",    "FINAL",   "LATERAL",
		"POSITIONAL", "OFFSET",    "WINDOW",    NULL,
	};

	if (!token_among(token, words) && !token_among(token, joining_words))
		return false;
	for (const struct token *use = first; use->kind != TOKEN_END; use++)
		if (token_is_name(use) && token_is(use + 1, ".") && !strcasecmp(use->text, token->text))
			return false;
	return true;
}
