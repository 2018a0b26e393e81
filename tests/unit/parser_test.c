/* The trees that queries make, and the message and place for those that make none. */
#include "cql/syntax/parser.h"

#include "cql/types/moment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static int make_arena(void **state)
{
	*state = calloc(1, sizeof(struct arena));
	return !*state;
}

static int free_arena(void **state)
{
	arena_free(*state);
	free(*state);
	return 0;
}

static struct ast_select *parsed(struct arena *arena, const char *text)
{
	struct error error;
	struct ast_select *select = parse_query(arena, text, strlen(text), &error);

	if (!select)
		fail_msg("%.200s: %s", text, error.message);
	return select;
}

/* The tree in prefix notation. */
static const char *drawn(struct arena *arena, const struct ast *node)
{
	char value[VALUE_TEXT_SIZE];

	if (node->kind == AST_DURATION)
		return arena_format(arena, "%s", duration_format(node->value.integer, value));
	if (node->kind == AST_LITERAL && node->value.type == TYPE_TEXT)
		return arena_format(arena, "'%.*s'", (int)node->value.text.length, node->value.text.bytes);
	if (node->kind == AST_LITERAL)
		return arena_format(arena, "%s", value_format(&node->value, value) ? value : "NULL");
	if (node->kind == AST_NAME || node->kind == AST_STAR)
		return node->qualifier ? arena_format(arena, "%s.%s", node->qualifier, node->name) : node->name;

	const char *text = node->kind == AST_CAST ? type_name(node->type) : node->name;

	if (node->operand)
		text = arena_format(arena, "%s of %s", text, drawn(arena, node->operand));
	for (size_t i = 0; i < node->count; i++)
		text = arena_format(arena, "%s %s", text, drawn(arena, node->args[i]));
	if (node->filter)
		text = arena_format(arena, "%s if %s", text, drawn(arena, node->filter));
	return arena_format(arena, "(%s)", text);
}

static const char *text_at(struct arena *arena, const char *text, struct span span)
{
	return arena_text(arena, text + span.start, span.length);
}

static void assert_tree(struct arena *arena, const char *expression, const char *expected)
{
	const char *query = arena_format(arena, "SELECT %s FROM s WHERE %s", expression, expression);
	const struct ast_select *select = parsed(arena, query);

	assert_null(select->items[0].alias);
	assert_string_equal(drawn(arena, select->items[0].expression), expected);
	assert_string_equal(drawn(arena, select->where), expected);
	assert_string_equal(text_at(arena, query, select->where->span), expression);
}

static void assert_refused(struct arena *arena, const char *query, const char *place, const char *message)
{
	struct error error;

	if (parse_query(arena, query, strlen(query), &error))
		fail_msg("accepted: %.200s", query);
	if (!strstr(error.message, message))
		fail_msg("%.200s: %s", query, error.message);
	assert_int_equal(error.kind, ERROR_USAGE);
	if (place) {
		assert_true(error.located);
		assert_string_equal(text_at(arena, query, error.span), place);
	}
}

static void expressions_make_their_trees(void **state)
{
	static const char *const cases[][2] = {
		{ "a OR b AND NOT c = d OR e", "(or a (and b (not (= c d))) e)" },
		{ "NOT a AND NOT NOT b", "(and (not a) (not (not b)))" },
		{ "a = NOT b", "(= a (not b))" },
		{ "a & 2 == 2", "(= (& a 2) 2)" },
		{ "-a * ~b - -1", "(- (* (negate a) (~ b)) -1)" },
		{ "+(a)", "a" },
		{ "-9223372036854775808", "-9223372036854775808" },
		{ "- 1.5 <> -5m", "(!= -1.5 (negate 5m))" },
		{ "a IS NOT NULL IS TRUE", "(is true (not (is null a)))" },
		{ "a < b IS FALSE", "(is false (< a b))" },
		{ "a IS NOT DISTINCT FROM b + 1", "(not (is distinct from a (+ b 1)))" },
		{ "a NOT BETWEEN 1 AND 2 AND b", "(and (not (between a 1 2)) b)" },
		{ "a NOT IN (1, b OR c, NULL)", "(not (in a 1 (or b c) NULL))" },
		{ "a/24 IN 10.0.0.0/8 or a <<= ::/0", "(or (in (/ a 24) 10.0.0.0/8) (<<= a ::/0))" },
		{ "a like 'x!%' escape '!'", "(like a 'x!%' '!')" },
		{ "CASE WHEN a THEN 1 WHEN b THEN 2 END", "(case a 1 b 2 NULL)" },
		{ "CASE -a WHEN 1 THEN TRUE ELSE false END", "(case of (negate a) 1 true false)" },
		{ "CAST(a + 1 AS double precision)", "(FLOAT (+ a 1))" },
		{ "TIMESTAMP '2024-01-01' + INTERVAL '5' MINUTE", "(+ (TIME '2024-01-01') 5m)" },
		{ "f(30 SECONDS, 10 ms, INTERVAL '1h 30m', -2 hours)", "(f 30s 10ms 90m (negate 2h))" },
		{ "Count(*) FILTER (WHERE p.syn)", "(Count * if p.syn)" },
		{ "bps FILTER (WHERE tcp) / now()", "(/ (bps if tcp) (now))" },
		{ "SUM(ALL \"my col\")", "(SUM my col)" },
		{ "end + limit * case", "(+ end (* limit case))" },
		{ "NOT limit > 3 AND order NOT IN (all)", "(and (not (> limit 3)) (not (in order all)))" },
		{ "CASE end WHEN then THEN else ELSE when END", "(case of end then else when)" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_tree(*state, cases[i][0], cases[i][1]);
}

struct sample {
	const char *text, *tree;
	int level;
};

/* A random tree, typed with only the brackets that precedence calls for. */
static struct sample random_sample(struct arena *arena, int depth)
{
	static const struct {
		const char *symbol;
		int level;
	} operators[] = {
		{ "|", 1 }, { "^", 2 }, { "&", 3 }, { "<<", 4 }, { ">>", 4 },
		{ "+", 5 }, { "-", 5 }, { "*", 6 }, { "/", 6 },  { "%", 6 },
	};

	if (!depth || lrand48() % 4 == 0) {
		const char *name = arena_format(arena, "c%ld", lrand48() % 100);

		return (struct sample){ name, name, 7 };
	}

	size_t pick = (size_t)lrand48() % LENGTH(operators);
	int level = operators[pick].level;
	struct sample left = random_sample(arena, depth - 1), right = random_sample(arena, depth - 1);

	if (left.level < level)
		left.text = arena_format(arena, "(%s)", left.text);
	if (right.level <= level)
		right.text = arena_format(arena, "(%s)", right.text);
	return (struct sample){ arena_format(arena, "%s%s%s", left.text, operators[pick].symbol, right.text),
				arena_format(arena, "(%s %s %s)", operators[pick].symbol, left.tree, right.tree),
				level };
}

static void random_trees_read_back(void **state)
{
	for (int i = 0; i < 2000; i++) {
		struct sample sample = random_sample(*state, 5);

		assert_tree(*state, sample.text, sample.tree);
		arena_free(*state);
	}
}

static void every_clause_is_kept(void **state)
{
	const struct ast_select *select = parsed(
		*state,
		";select *, p.*, a AS x, b y, 2 d, c \"Z z\" from S [range 1m slide 10 s] as p "
		"where w group by 1, g having h order by a, b desc, c desc nulls first, d asc nulls last limit 0x10;;");

	assert_int_equal(select->item_count, 6);
	assert_string_equal(drawn(*state, select->items[1].expression), "p.*");
	assert_string_equal(select->items[2].alias, "x");
	assert_string_equal(select->items[3].alias, "y");
	assert_string_equal(select->items[4].alias, "d");
	assert_string_equal(select->items[5].alias, "Z z");
	assert_string_equal(select->source.name, "S");
	assert_string_equal(select->source.alias, "p");
	assert_string_equal(select->where->name, "w");
	assert_int_equal(select->group_count, 2);
	assert_string_equal(select->having->name, "h");
	assert_int_equal(select->order_count, 4);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(select->orders[i].descending, i == 1 || i == 2);
		assert_int_equal(select->orders[i].nulls_first, i == 0 || i == 2);
	}
	assert_int_equal(select->limit, 16);

	select = parsed(*state, "SELECT a FROM first; SELECT a FROM s GROUP BY ALL ORDER BY 1");
	assert_string_equal(select->source.name, "s");
	assert_true(select->group_by_all);
	assert_int_equal(select->limit, -1);
}

static void windows_have_their_lengths(void **state)
{
	static const struct {
		const char *text;
		int64_t range, slide;
	} cases[] = {
		{ "", 0, 0 },
		{ "[RANGE UNBOUNDED]", 0, 0 },
		{ "[TUMBLE 10s]", 10, 10 },
		{ "p [tumble minute]", 60, 60 },
		{ "[TUMBLE 5M]", 300, 300 },
		{ "[RANGE 30 SECONDS] p", 30, 0 },
		{ "[RANGE 1h30m SLIDE 0.5m]", 5400, 30 },
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		struct ast_window window =
			parsed(*state, arena_format(*state, "SELECT a FROM s %s", cases[i].text))->source.window;

		assert_int_equal(window.range, cases[i].range * SECOND);
		assert_int_equal(window.slide, cases[i].slide * SECOND);
	}
}

static void keywords_are_names_where_nothing_else_fits(void **state)
{
	static const char *const words[] = {
		"select", "from",   "where", "group",  "by",       "having",   "order", "limit",  "as",
		"and",    "or",     "in",    "is",     "like",     "between",  "case",  "when",   "then",
		"else",   "end",    "cast",  "filter", "all",      "distinct", "asc",   "desc",   "nulls",
		"first",  "range",  "rows",  "slide",  "tumble",   "join",     "left",  "on",     "union",
		"with",   "sample", "fill",  "output", "interval", "time",     "now",   "second", "escape",
	};

	for (size_t i = 0; i < LENGTH(words); i++) {
		const char *w = words[i];
		const struct ast_select *select = parsed(
			*state,
			arena_format(
				*state,
				"SELECT %s, MAX(%s) AS %s, %s FROM s WHERE %s > 1 GROUP BY %s, a ORDER BY %s DESC, %s",
				w, w, w, w, w, w, w, w));

		assert_string_equal(drawn(*state, select->items[0].expression), w);
		assert_string_equal(select->items[1].expression->args[0]->name, w);
		assert_string_equal(select->items[1].alias, w);
		assert_string_equal(drawn(*state, select->items[2].expression), w);
		assert_string_equal(select->where->args[0]->name, w);
		assert_string_equal(select->groups[0]->name, w);
		assert_true(select->orders[0].descending);
		assert_string_equal(select->orders[1].expression->name, w);
	}
}

static void misspelt_keywords_are_pointed_at(void **state)
{
	static const char *const cases[][3] = {
		{ "SELCT a FROM s", "SELCT", "SELECT" },
		{ "SELECT a FORM s", "FORM", "FROM" },
		{ "SELECT * FORM s", "FORM", "FROM" },
		{ "SELECT a AS b form s", "form", "FROM" },
		{ "SELECT a FROM s WHRE a > 1", "WHRE", "WHERE" },
		{ "SELECT a FROM s WHRE (a)", "WHRE", "WHERE" },
		{ "SELECT a FROM s GROPU BY a", "GROPU", "GROUP" },
		{ "SELECT a FROM s WHERE a GROPU BY a", "GROPU", "GROUP" },
		{ "SELECT a FROM s GROUP BT a", "BT", "BY" },
		{ "SELECT a FROM s [TUMBEL 1s]", "TUMBEL", "TUMBLE" },
		{ "SELECT a FROM s [RANGE 1m SLID 1s]", "SLID", "SLIDE" },
		{ "SELECT a FROM s [RANGE 5 SECNDS]", "SECNDS", "SECONDS" },
		{ "SELECT a FROM s ODER BY a", "ODER", "ORDER" },
		{ "SELECT a FROM s ORDER BY a DECS", "DECS", "DESC" },
		{ "SELECT a FROM s LIMT 1", "LIMT", "LIMIT" },
		{ "SELECT a FROM s WHERE a ADN b", "ADN", "AND" },
		{ "SELECT a FROM s WHERE a BETWEN 1 AND 2", "BETWEN", "BETWEEN" },
		{ "SELECT a FROM s WHERE a IS NUL", "NUL", "NULL" },
		{ "SELECT COUNT(*) FILTR (WHERE a) FROM s", "FILTR", "FILTER" },
		{ "SELECT CAST(a AS FLAOT) FROM s", "FLAOT", "FLOAT" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_refused(*state, cases[i][0], cases[i][1],
			       arena_format(*state, "; did you mean %s?", cases[i][2]));
}

static void mistakes_are_named_at_their_place(void **state)
{
	static const char *const cases[][3] = {
		{ " -- nothing\n;", NULL, "the query is empty" },
		{ "SELECT", "", "expected an expression, but the query ends here" },
		{ "SELECT FROM s", "FROM", "expected an expression" },
		{ "SELECT a, FROM s", "FROM", "expected an expression" },
		{ "SELECT a AS FROM s", "FROM", "expected a name" },
		{ "SELECT a COUNT(*) FROM s", "COUNT", "expected ',' or FROM" },
		{ "SELECT (a FROM s", "FROM", "expected ')'" },
		{ "SELECT a FROM WHERE b", "WHERE", "expected the name of a stream" },
		{ "SELECT a FROM s WHERE GROUP BY a", "GROUP", "expected an expression" },
		{ "SELECT a FROM s WHERE a IN ()", ")", "expected an expression" },
		{ "SELECT a FROM s WHERE 1 < a <= 5", "<=", "cannot be chained" },
		{ "SELECT a FROM s WHERE a > 5M", "5M", "write 5m for minutes, or 5e6 for millions" },
		{ "SELECT 9223372036854775808 FROM s", "9223372036854775808", "out of range" },
		{ "SELECT a FROM s LIMIT -1", "-", "expected a whole number" },
		{ "SELECT a FROM s LIMIT 1 WHERE a", "WHERE", "out of place" },
		{ "SELECT a FROM s [TUMBLE 0 s]", "0 s", "cannot be zero" },
		{ "SELECT a FROM s [TUMBLE 10]", "]", "expected a unit of time" },
		{ "SELECT a FROM s TUMBLE 1s", "TUMBLE", "square brackets" },
		{ "SELECT a FROM s WHERE a [TUMBLE 1s]", "[", "directly after its name" },
		{ "SELECT a FROM s [SINCE 03:10]", "SINCE", "not supported by this version" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_refused(*state, cases[i][0], cases[i][1], cases[i][2]);
}

static const char *nested(struct arena *arena, const char *before, const char *after, size_t count)
{
	char *text = arena_allocate(arena, count * (strlen(before) + strlen(after)) + 32);
	char *end = stpcpy(text, "SELECT ");

	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, before);
	end = stpcpy(end, "a");
	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, after);
	stpcpy(end, " FROM s");
	return text;
}

static void every_way_to_nest_stops_at_the_limit(void **state)
{
	static const char *const shapes[][2] = {
		{ "(", ")" },
		{ "NOT ", "" },
		{ "- ", "" },
		{ "+", "" },
		{ "~", "" },
		{ "f(", ")" },
		{ "", "+a" },
		{ "a*(", ")" },
		{ "a IN (", ")" },
		{ "", " IS NULL" },
		{ "CAST(", " AS INT)" },
		{ "CASE WHEN ", " THEN 1 END" },
		{ "f FILTER (WHERE ", ")" },
		{ "(a OR ", ")" },
	};

	for (size_t i = 0; i < LENGTH(shapes); i++) {
		parsed(*state, nested(*state, shapes[i][0], shapes[i][1], QUERY_DEPTH_LIMIT - 1));
		assert_refused(*state, nested(*state, shapes[i][0], shapes[i][1], QUERY_DEPTH_LIMIT), NULL,
			       "200 levels");
		assert_refused(*state, nested(*state, shapes[i][0], shapes[i][1], 10000), NULL, "200 levels");
		arena_free(*state);
	}
}

static void long_chains_and_lists_are_flat(void **state)
{
	size_t most = (QUERY_SIZE_LIMIT - strlen("SELECT a FROM s")) / 2;

	assert_int_equal(parsed(*state, nested(*state, "a OR ", "", 20000))->items[0].expression->depth, 2);
	assert_int_equal(parsed(*state, nested(*state, "a,", "", most))->item_count, most + 1);
	assert_refused(*state, nested(*state, "a,", "", most + 1), NULL, "256 KiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(expressions_make_their_trees, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(random_trees_read_back, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(every_clause_is_kept, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(windows_have_their_lengths, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(keywords_are_names_where_nothing_else_fits, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(misspelt_keywords_are_pointed_at, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(mistakes_are_named_at_their_place, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(every_way_to_nest_stops_at_the_limit, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(long_chains_and_lists_are_flat, make_arena, free_arena),
	};

	srand48(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
