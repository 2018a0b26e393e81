/* Which names a query needs from outside, by its syntax alone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "userspace/session/parsed_text.h"

static void expect(const char *text, const char *definitions, const char *names)
{
	struct parsed_text parsed;
	struct error error;
	char found[256] = "";

	if (!parsed_text_read(&parsed, text, strlen(text), definitions, &error))
		fail_msg("%s: %s", text, error.message);
	for (size_t i = 0; i < parsed.sources.count; i++)
		snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", i ? " " : "",
			 parsed.sources.items[i]);
	assert_string_equal(found, names);
	parsed_text_free(&parsed);
}

static void every_clause_is_searched(void **state)
{
	(void)state;
	expect("SELECT * FROM packets, FLOWS", NULL, "");
	expect("SELECT x IN (SELECT x FROM d), COUNT(*) FILTER (WHERE x IN (SELECT x FROM e))"
	       " FROM a JOIN (SELECT * FROM b) ON x IN (SELECT x FROM c)"
	       " WHERE CASE x IN (SELECT x FROM f) WHEN TRUE THEN TRUE END GROUP BY x IN (SELECT x FROM g)"
	       " HAVING NOT x IN (SELECT x FROM h) UNION ALL SELECT 1, 2 FROM i ORDER BY x IN (SELECT x FROM j)",
	       NULL, "a b c d e f g h i j");
}

static void a_definition_sees_only_those_before_it(void **state)
{
	(void)state;
	expect("CREATE VIEW v AS SELECT * FROM V; SELECT * FROM v", NULL, "V");
	expect("CREATE VIEW v AS SELECT * FROM w; CREATE VIEW w AS SELECT * FROM a; SELECT * FROM v", NULL, "w");
	expect("WITH a AS (SELECT * FROM a), b AS (SELECT * FROM a) SELECT * FROM b", NULL, "a");
	expect("SELECT * FROM (WITH w AS (SELECT * FROM a) SELECT * FROM w), w", NULL, "a w");
}

static void only_definitions_that_are_used_count(void **state)
{
	(void)state;
	expect("CREATE VIEW unused AS SELECT * FROM a; CREATE STREAM s (x INT); SELECT * FROM s", NULL, "");
	expect("CREATE VIEW v AS SELECT * FROM a; CREATE VIEW last AS SELECT * FROM b", NULL, "b");
	expect("CREATE VIEW v AS SELECT * FROM a; CREATE ALERT busy AS SELECT * FROM v", NULL, "a");
	expect("CREATE ALERT busy AS SELECT * FROM a; SELECT * FROM busy", NULL, "busy");
	expect("CREATE SYNOPSIS s ON a (x); SELECT COUNT(*) FROM s", NULL, "a");
}

static void the_catalog_does_not_see_the_script(void **state)
{
	(void)state;
	expect("CREATE VIEW a AS SELECT * FROM packets; SELECT * FROM v",
	       "CREATE VIEW unused AS SELECT * FROM b; CREATE VIEW v AS SELECT * FROM a", "a");
}

/* Expanded, these views hold 2^60 SELECTs. */
static void views_that_double_do_not_hang_it(void **state)
{
	char text[8192] = "CREATE VIEW v0 AS SELECT * FROM packets;";

	(void)state;
	for (int i = 1; i <= 60; i++)
		snprintf(text + strlen(text), sizeof text - strlen(text), "CREATE VIEW v%d AS SELECT * FROM v%d, v%d;",
			 i, i - 1, i - 1);
	expect(text, NULL, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_clause_is_searched),
		cmocka_unit_test(a_definition_sees_only_those_before_it),
		cmocka_unit_test(only_definitions_that_are_used_count),
		cmocka_unit_test(the_catalog_does_not_see_the_script),
		cmocka_unit_test(views_that_double_do_not_hang_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
