/* The trees that queries make, and the message and place for those that make none. */
#include "cql/syntax/parser.h"

#include "cql/types/time_parse.h"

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

static struct ast_script *parsed_script(struct arena *arena, const char *text)
{
	struct error error;
	struct ast_script *script = parse_script(arena, text, strlen(text), &error);

	if (!script)
		fail_msg("%.200s: %s", text, error.message);
	return script;
}

static struct ast_select *parsed(struct arena *arena, const char *text)
{
	return parsed_script(arena, text)->query->selects;
}

static const char *drawn_query(struct arena *arena, const struct ast_query *query);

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

	if (node->distinct)
		text = arena_format(arena, "%s distinct", text);
	if (node->operand)
		text = arena_format(arena, "%s of %s", text, drawn(arena, node->operand));
	for (size_t i = 0; i < node->count; i++)
		text = arena_format(arena, "%s %s", text, drawn(arena, node->args[i]));
	if (node->query)
		text = arena_format(arena, "%s %s", text, drawn_query(arena, node->query));
	if (node->filter)
		text = arena_format(arena, "%s if %s", text, drawn(arena, node->filter));
	return arena_format(arena, "(%s)", text);
}

static const char *drawn_window(struct arena *arena, const struct ast_window *window)
{
	const char *text = arena_format(arena, "%lld rows", (long long)window->rows);
	char range[DURATION_TEXT_SIZE], slide[DURATION_TEXT_SIZE];

	for (size_t i = 0; i < window->partition_count; i++)
		text = arena_format(arena, "%s per %s", text, drawn(arena, window->partitions[i]));
	if (window->kind == WINDOW_UNBOUNDED)
		text = "all";
	if (window->kind == WINDOW_RANGE)
		text = arena_format(arena, "%s/%s", duration_format(window->range, range),
				    window->slide ? duration_format(window->slide, slide) : "");
	if (window->kind == WINDOW_SINCE || window->kind == WINDOW_BETWEEN)
		text = arena_format(arena, "%s..%s", drawn(arena, window->from),
				    window->to ? drawn(arena, window->to) : "");
	return window->kind == WINDOW_NONE ? "" : arena_format(arena, "[%s]", text);
}

static const char *drawn_source(struct arena *arena, const struct ast_source *source)
{
	static const char *const joins[] = { [JOIN_CROSS] = "", [JOIN_INNER] = "join ", [JOIN_LEFT] = "left " };
	const char *text = arena_format(arena, "%s%s%s%s", source->all ? "all " : "", joins[source->join],
					source->query ? drawn_query(arena, source->query) : source->name,
					drawn_window(arena, &source->window));

	if (source->sample.one_in)
		text = arena_format(arena, "%s/%u", text, source->sample.one_in);
	if (source->sample.within)
		text = arena_format(arena, "%s~%g", text, source->sample.within);
	if (source->sample.confidence)
		text = arena_format(arena, "%s@%g", text, source->sample.confidence);
	if (source->alias)
		text = arena_format(arena, "%s=%s", text, source->alias);
	if (source->on)
		text = arena_format(arena, "%s on %s", text, drawn(arena, source->on));
	for (size_t i = 0; i < source->using_count; i++)
		text = arena_format(arena, "%s using %s", text, drawn(arena, source->usings[i]));
	return text;
}

/* {items: sources}, with + for UNION ALL and - for EXCEPT, and a letter in front for a stream operator. */
static const char *drawn_query(struct arena *arena, const struct ast_query *query)
{
	const char *text = arena_format(arena, "%s{", (const char *[]){ "", "I", "D", "R" }[query->stream]);
	char every[DURATION_TEXT_SIZE];

	for (size_t i = 0; i < query->with_count; i++)
		text = arena_format(arena, "%s%s=%s ", text, query->withs[i].name,
				    drawn_query(arena, query->withs[i].query));
	for (const struct ast_select *select = query->selects; select < query->selects + query->select_count;
	     select++) {
		if (select != query->selects)
			text = arena_format(arena, "%s %c ", text, select->except ? '-' : '+');
		if (select->distinct)
			text = arena_format(arena, "%sdistinct ", text);
		for (size_t i = 0; i < select->item_count; i++)
			text = arena_format(arena, "%s%s%s", text, i ? " " : "",
					    drawn(arena, select->items[i].expression));
		for (size_t i = 0; i < select->source_count; i++)
			text = arena_format(arena, "%s%c %s", text, i ? ',' : ':',
					    drawn_source(arena, &select->sources[i]));
		if (select->fill)
			text = arena_format(arena, "%s fill", text);
	}
	if (query->limit >= 0)
		text = arena_format(arena, "%s limit %lld", text, (long long)query->limit);
	if (query->every_rows)
		text = arena_format(arena, "%s every %lld", text, (long long)query->every_rows);
	if (query->every_time)
		text = arena_format(arena, "%s every %s", text, duration_format(query->every_time, every));
	return arena_format(arena, "%s}", text);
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

	if (parse_script(arena, query, strlen(query), &error))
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
		{ "COUNT(DISTINCT a, b + 1)", "(COUNT distinct a (+ b 1))" },
		{ "a NOT IN (SELECT b * 2 d FROM t)", "(not (in a {(* b 2): t}))" },
		{ "a IN (select, with) OR (with > 1)", "(or (in a select with) (> with 1))" },
		{ "end + limit * case", "(+ end (* limit case))" },
		{ "NOT limit > 3 AND order NOT IN (all)", "(and (not (> limit 3)) (not (in order all)))" },
		{ "CASE end WHEN then THEN else ELSE when END", "(case of end then else when)" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_tree(*state, cases[i][0], cases[i][1]);
}

struct drawing {
	const char *text, *tree;
	int level;
};

/* A random tree, typed with only the brackets that precedence calls for. */
static struct drawing random_drawing(struct arena *arena, int depth)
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

		return (struct drawing){ name, name, 7 };
	}

	size_t pick = (size_t)lrand48() % LENGTH(operators);
	int level = operators[pick].level;
	struct drawing left = random_drawing(arena, depth - 1), right = random_drawing(arena, depth - 1);

	if (left.level < level)
		left.text = arena_format(arena, "(%s)", left.text);
	if (right.level <= level)
		right.text = arena_format(arena, "(%s)", right.text);
	return (struct drawing){ arena_format(arena, "%s%s%s", left.text, operators[pick].symbol, right.text),
				 arena_format(arena, "(%s %s %s)", operators[pick].symbol, left.tree, right.tree),
				 level };
}

static void random_trees_read_back(void **state)
{
	for (int i = 0; i < 2000; i++) {
		struct drawing drawing = random_drawing(*state, 5);

		assert_tree(*state, drawing.text, drawing.tree);
		arena_free(*state);
	}
}

static void every_clause_is_kept(void **state)
{
	const struct ast_query *query =
		parsed_script(*state, ";select *, p.*, a AS x, b y, 2 d, c \"Z z\" from S [range 1m slide 10 s] as p "
				      "where w group by 1, g having h order by a, b desc, c desc nulls first, d asc "
				      "nulls last limit 0x10;;")
			->query;
	const struct ast_select *select = query->selects;

	assert_int_equal(select->item_count, 6);
	assert_string_equal(drawn(*state, select->items[1].expression), "p.*");
	assert_string_equal(select->items[2].alias, "x");
	assert_string_equal(select->items[3].alias, "y");
	assert_string_equal(select->items[4].alias, "d");
	assert_string_equal(select->items[5].alias, "Z z");
	assert_string_equal(select->sources[0].name, "S");
	assert_string_equal(select->sources[0].alias, "p");
	assert_string_equal(select->where->name, "w");
	assert_int_equal(select->group_count, 2);
	assert_string_equal(select->having->name, "h");
	assert_int_equal(query->order_count, 4);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(query->orders[i].descending, i == 1 || i == 2);
		assert_int_equal(query->orders[i].nulls_first, i == 0 || i == 2);
	}
	assert_int_equal(query->limit, 16);

	query = parsed_script(*state, "; SELECT a FROM s GROUP BY ALL ORDER BY 1")->query;
	select = query->selects;
	assert_string_equal(select->sources[0].name, "s");
	assert_true(select->group_by_all);
	assert_int_equal(query->limit, -1);
}

static void windows_are_read(void **state)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ "[RANGE UNBOUNDED]", "[all]" },
		{ "[ROWS UNBOUNDED]", "[all]" },
		{ "[TUMBLE 10s]", "[10s/10s]" },
		{ "p [tumble minute]", "[1m/1m]" },
		{ "[TUMBLE 5MIN]", "[5m/5m]" },
		{ "[RANGE 30 SECONDS] p", "[30s/]" },
		{ "[RANGE 1h30m SLIDE 0.5m]", "[90m/30s]" },
		{ "[now]", "[1s/]" },
		{ "[ROWS]", "[100000 rows]" },
		{ "[ROWS 5]", "[5 rows]" },
		{ "[PARTITION BY a ROWS]", "[100000 rows per a]" },
		{ "[PARTITION BY rows, a/24, end ROWS 2]", "[2 rows per rows per (/ a 24) per end]" },
		{ "[SINCE 03:10]", "['03:10'..]" },
		{ "[SINCE -2h ]", "['-2h'..]" },
		{ "[SINCE 2 hours ago]", "['2 hours ago'..]" },
		{ "[SINCE 1700000000.5]", "['1700000000.5'..]" },
		{ "[SINCE TIME '03:10' - 1h]", "[(- (TIME '03:10') 1h)..]" },
		{ "[FROM yesterday 14:00 to today]", "['yesterday 14:00'..'today']" },
		{ "[FROM '-1h' TO now]", "['-1h'..'now']" },
		{ "[FROM 2026-03-01 14:00\nTO 2026-03-01T15:00:00+02:00]",
		  "['2026-03-01 14:00'..'2026-03-01T15:00:00+02:00']" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		const struct ast_select *select =
			parsed(*state, arena_format(*state, "SELECT a FROM s %s", cases[i][0]));

		assert_string_equal(drawn_window(*state, &select->sources[0].window), cases[i][1]);
	}
}

static void queries_make_their_trees(void **state)
{
	static const char *const cases[][2] = {
		{ "SELECT DISTINCT a FROM s, t u CROSS JOIN v", "{distinct a: s, t=u, v}" },
		{ "SELECT a FROM s INNER JOIN t ON p LEFT OUTER JOIN u USING (a, b)",
		  "{a: s, join t on p, left u using a using b}" },
		{ "SELECT a FROM s ALL JOIN t ON p ALL LEFT JOIN u ON q", "{a: s, all join t on p, all left u on q}" },
		{ "SELECT a FROM left LEFT JOIN sample right ON p", "{a: left, left sample=right on p}" },
		{ "SELECT a FROM s [NOW] SAMPLE 1 IN 8 x, t y SAMPLE 0.1%", "{a: s[1s/]/8=x, t/1000=y}" },
		{ "SELECT a FROM s SAMPLE 30%, t SAMPLE 0.00001%", "{a: s/3, t/10000000}" },
		{ "SELECT a FROM s SAMPLE WITHIN 2% CONFIDENCE 99.9% confidence", "{a: s~0.02@0.999=confidence}" },
		{ "SELECT a FROM (SELECT b FROM t) [ROWS 2] AS q", "{a: {b: t}[2 rows]=q}" },
		{ "SELECT a FROM ((DSTREAM(SELECT b FROM t)))", "{a: D{b: t}}" },
		{ "SELECT a FROM ISTREAM(SELECT b FROM t) LIMIT 1", "{a: I{b: t} limit 1}" },
		{ "SELECT a FROM s UNION ALL SELECT b FROM t EXCEPT DISTINCT SELECT c FROM u LIMIT 2",
		  "{a: s + b: t - c: u limit 2}" },
		{ "(SELECT a FROM s) EXCEPT (SELECT b FROM t LIMIT 1)", "{a: s - *: {b: t limit 1}}" },
		{ "rstream(WITH x AS (SELECT a FROM s), y AS (SELECT b FROM x) SELECT c FROM y)",
		  "R{x={a: s} y={b: x} c: y}" },
		{ "WITH x AS (SELECT a FROM s) ISTREAM(SELECT a FROM x)", "I{x={a: s} a: x}" },
		{ "SELECT a FROM s GROUP BY fill FILL OUTPUT EVERY 1 ROW", "{a: s fill every 1}" },
		{ "SELECT a FROM s GROUP BY ALL FILL LIMIT 3 OUTPUT EVERY 5 SECONDS", "{a: s fill limit 3 every 5s}" },
		{ "RSTREAM(SELECT a FROM s) OUTPUT EVERY minute", "R{a: s every 1m}" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_string_equal(drawn_query(*state, parsed_script(*state, cases[i][0])->query), cases[i][1]);
}

static void synopses_are_kept(void **state)
{
	const struct ast_script *script =
		parsed_script(*state, "create synopsis y on s [tumble 1m] (a, weight) weight b using wavelet(8);"
				      "CREATE SYNOPSIS z ON s (a)");
	const struct ast_synopsis *full = script->definitions[0].synopsis, *bare = script->definitions[1].synopsis;

	assert_string_equal(drawn_source(*state, &full->source), "s[1m/1m]");
	assert_int_equal(full->column_count, 2);
	assert_string_equal(full->columns[1]->name, "weight");
	assert_string_equal(full->weight->name, "b");
	assert_int_equal(full->kind, SYNOPSIS_WAVELET);
	assert_int_equal(full->size, 8);
	assert_null(bare->weight);
	assert_int_equal(bare->size, 0);
}

static void definitions_are_kept(void **state)
{
	const char *view = "CREATE VIEW v AS SELECT a FROM s";
	const char *stream = "create stream ids (time timestamp PATH '@t', path DOUBLE PRECISION) element 'alert'";
	const char *text = arena_format(*state, " %s ; %s;", view, stream);
	const struct ast_script *script = parsed_script(*state, text);
	const struct schema *schema = &script->definitions[1].schema;

	assert_null(script->query);
	assert_int_equal(script->definition_count, 2);
	assert_string_equal(text_at(*state, text, script->definitions[0].statement), view);
	assert_string_equal(text_at(*state, text, script->definitions[1].statement), stream);
	assert_string_equal(drawn_query(*state, script->definitions[0].query), "{a: s}");
	assert_string_equal(schema->name, "ids");
	assert_string_equal(schema->element, "alert");
	assert_int_equal(schema->count, 2);
	assert_int_equal(schema->columns[0].type, TYPE_TIME);
	assert_string_equal(schema->columns[0].path, "@t");
	assert_string_equal(schema->columns[1].name, "path");
	assert_int_equal(schema->columns[1].type, TYPE_FLOAT);
	assert_null(schema->columns[1].path);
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
		const struct ast_query *query =
			parsed_script(*state, arena_format(*state,
							   "SELECT %s, MAX(%s) AS %s, %s FROM s WHERE %s > 1 GROUP BY "
							   "%s, a ORDER BY %s DESC, %s",
							   w, w, w, w, w, w, w, w))
				->query;
		const struct ast_select *select = query->selects;

		assert_string_equal(drawn(*state, select->items[0].expression), w);
		assert_string_equal(select->items[1].expression->args[0]->name, w);
		assert_string_equal(select->items[1].alias, w);
		assert_string_equal(drawn(*state, select->items[2].expression), w);
		assert_string_equal(select->where->args[0]->name, w);
		assert_string_equal(select->groups[0]->name, w);
		assert_true(query->orders[0].descending);
		assert_string_equal(query->orders[1].expression->name, w);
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
		{ "SELECT a FROM s JION t ON p", "JION", "JOIN" },
		{ "SELECT a FROM s JOIN t USNIG (a)", "USNIG", "USING" },
		{ "SELECT a FROM s UNOIN ALL SELECT a FROM s", "UNOIN", "UNION" },
		{ "SELECT a FROM s [PARTITON BY a ROWS]", "PARTITON", "PARTITION" },
		{ "SELECT a FROM s OUTPUT EVERY 5 RWOS", "RWOS", "ROWS" },
		{ "ISTRAEM(SELECT a FROM s)", "ISTRAEM", "ISTREAM" },
		{ "CRAETE VIEW v AS SELECT a FROM s", "CRAETE", "CREATE" },
		{ "CREATE VEIW v AS SELECT a FROM s", "VEIW", "VIEW" },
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
		{ "SELECT a FROM s WHERE a > 5M", "5M", "a million is 1e6" },
		{ "SELECT 9223372036854775808 FROM s", "9223372036854775808", "out of range" },
		{ "SELECT a FROM s LIMIT -1", "-", "expected a whole number" },
		{ "SELECT a FROM s LIMIT 1 WHERE a", "WHERE", "out of place" },
		{ "SELECT a FROM s [TUMBLE 0 s]", "0 s", "cannot be zero" },
		{ "SELECT a FROM s [TUMBLE 10]", "]", "expected a unit of time" },
		{ "SELECT a FROM s TUMBLE 1s", "TUMBLE", "square brackets" },
		{ "SELECT a FROM s WHERE a [TUMBLE 1s]", "[", "directly after its name" },
		{ "SELECT a FROM s WHERE a SAMPLE 1 IN 2", "SAMPLE", "directly after its name and window" },
		{ "SELECT a FROM s SAMPLE 1% SAMPLE 2%", "SAMPLE", "takes one SAMPLE" },
		{ "CREATE SYNOPSIS y ON s (a / 24)", "/", "name it in a view" },
		{ "SELECT a FROM s OUTER JOIN t ON p", "OUTER", "write LEFT JOIN" },
		{ "SELECT a FROM s ANTI JOIN t ON p", "ANTI", "no ANTI JOIN" },
		{ "CREATE STREAM s (a INT, A TEXT)", "A", "declared twice" },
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

/* `count` copies of `before`, a SELECT, and as many of `after`. */
static const char *nested_queries(struct arena *arena, const char *before, const char *after, size_t count)
{
	char *text = arena_allocate(arena, count * (strlen(before) + strlen(after)) + 32), *end = text;

	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, before);
	end = stpcpy(end, "SELECT a FROM s");
	for (size_t i = 0; i < count; i++)
		end = stpcpy(end, after);
	return text;
}

static void queries_count_towards_the_depth(void **state)
{
	static const char *const shapes[][2] = {
		{ "(", ")" },
		{ "SELECT a FROM (", ")" },
		{ "SELECT a FROM ISTREAM(", ")" },
		{ "SELECT a FROM s WHERE a IN (", ")" },
		{ "WITH w AS (", ") SELECT a FROM w" },
	};

	for (size_t i = 0; i < LENGTH(shapes); i++) {
		parsed(*state, nested_queries(*state, shapes[i][0], shapes[i][1], QUERY_DEPTH_LIMIT - 1));
		assert_refused(*state, nested_queries(*state, shapes[i][0], shapes[i][1], QUERY_DEPTH_LIMIT), NULL,
			       "200 levels");
		assert_refused(*state, nested_queries(*state, shapes[i][0], shapes[i][1], 5000), NULL, "200 levels");
	}
	/* No query or expression here is deep by itself. */
	assert_refused(*state, nested_queries(*state, "SELECT a IN (", ") IS NULL IS NULL IS NULL FROM s", 60), NULL,
		       "200 levels");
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
		cmocka_unit_test_setup_teardown(windows_are_read, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(queries_make_their_trees, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(synopses_are_kept, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(definitions_are_kept, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(queries_count_towards_the_depth, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(keywords_are_names_where_nothing_else_fits, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(misspelt_keywords_are_pointed_at, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(mistakes_are_named_at_their_place, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(every_way_to_nest_stops_at_the_limit, make_arena, free_arena),
		cmocka_unit_test_setup_teardown(long_chains_and_lists_are_flat, make_arena, free_arena),
	};

	srand48(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
