/* A live query that starts afresh still has its tables' rows, wherever in its work that happens.
 *
 * The table t has k = 1, 2, 3 and u has k = 2, 3, 4. In every second the stream has one row, whose k is 2 and 3 by
 * turns. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/executor_tables.h"
#include "cql/plan/table_binding.h"
#include "cql/types/prefix_table.h"
#include "cql/types/time_parse.h"
#include "tests/unit/executor_fixture.h"

#define START (1000 * SECOND)

enum { SECONDS = 8, TROUBLED_SECOND = 2, TABLE_ROWS = 3 };

static const struct schema_column key = { .name = "k", .type = TYPE_INT };
static const struct schema table_t = { .name = "t", .columns = &key, .count = 1, .table = true };
static const struct schema table_u = { .name = "u", .columns = &key, .count = 1, .table = true };
static const struct schema *const schemas[] = { &table_t, &table_u };

/* An answer is written as the digits of its values, row after row. */
static const struct table_query {
	const char *text;
	int64_t with_2, with_3; /* by the k of the latest row */
} queries[] = {
	{ .text = "SELECT t.k, COUNT(x.k) FROM t LEFT JOIN a [TUMBLE 1s] x ON x.k = t.k GROUP BY t.k",
	  .with_2 = 102130,
	  .with_3 = 102031 },
	{ .text = "SELECT t.k, COUNT(x.k) FROM t LEFT JOIN a [RANGE 2s SLIDE 1s] x ON x.k = t.k GROUP BY t.k",
	  .with_2 = 102131,
	  .with_3 = 102131 },
	{ .text = "RSTREAM(SELECT k FROM t WHERE k NOT IN (SELECT k FROM a [TUMBLE 1s]))", .with_2 = 13, .with_3 = 12 },
	{ .text = "RSTREAM(SELECT k FROM t WHERE k IN (SELECT k FROM a [ROWS 1]))", .with_2 = 2, .with_3 = 3 },
	{ .text = "RSTREAM(SELECT k FROM t UNION ALL SELECT k FROM a [TUMBLE 1s])", .with_2 = 1223, .with_3 = 1233 },
	{ .text = "SELECT k FROM t EXCEPT SELECT k FROM a [TUMBLE 1s]", .with_2 = 13, .with_3 = 12 },
	{ .text = "SELECT k FROM (SELECT k FROM t ORDER BY k LIMIT 2) x EXCEPT SELECT k FROM a [TUMBLE 1s]",
	  .with_2 = 1,
	  .with_3 = 12 },
	{ .text = "SELECT MAX(k) FROM t UNION ALL SELECT k FROM a [TUMBLE 1s]", .with_2 = 23, .with_3 = 33 },
	{ .text = "SELECT t.k FROM t JOIN u ON t.k = u.k EXCEPT SELECT k FROM a [TUMBLE 1s]",
	  .with_2 = 3,
	  .with_3 = 2 },
	{ .text = "RSTREAM(SELECT t.k FROM t JOIN a [TUMBLE 1s] x ON x.k = t.k)", .with_2 = 2, .with_3 = 3 },
	{ .text = "RSTREAM(SELECT k FROM t WHERE k NOT IN (SELECT k FROM a [ROWS 1]) AND k IN (SELECT k FROM u))",
	  .with_2 = 3,
	  .with_3 = 2 },
	{ .text = "SELECT t.k, COUNT(x.k) FROM t LEFT JOIN a [TUMBLE 1s] x ON x.k = t.k JOIN u ON u.k = t.k GROUP BY "
		  "t.k",
	  .with_2 = 2130,
	  .with_3 = 2031 },
};

struct trial {
	struct fixture fixture;
	const struct table_query *query;
	struct prefix_table *tables[2];
	int second, steps_left;
	int exact_answers; /* well after the trouble */
};

static void attach_tables(struct fixture *fixture)
{
	struct trial *trial = CONTAINER_OF(fixture, struct trial, fixture);

	for (size_t i = 0; i < fixture->plan->input_count; i++) {
		const struct input *input = &fixture->plan->inputs[i];
		int which = *input->schema->name == 'u';

		if (!input->table)
			continue;
		trial->tables[which] = prefix_table_new(input->schema, 1 << 20, &fixture->error);
		for (int k = 1; k <= TABLE_ROWS; k++) {
			struct value row = value_integer(TYPE_INT, k + which);

			assert_true(prefix_table_add(trial->tables[which], &row, NULL, &fixture->error));
		}
		assert_true(plan_prepare_table(fixture->plan, i, trial->tables[which], NULL, &fixture->error));
		plan_attach_table(fixture->plan, i, trial->tables[which]);
	}
}

static void check_answer(struct fixture *fixture)
{
	struct trial *trial = CONTAINER_OF(fixture, struct trial, fixture);
	int64_t digits = 0, expected = trial->second % 2 ? trial->query->with_3 : trial->query->with_2;

	if (fixture->tick.quality != QUALITY_EXACT)
		return;
	for (size_t row = 0; row < fixture->row_count; row++)
		for (size_t i = 0; i < fixture->plan->heading.count; i++)
			digits = 10 * digits + fixture->rows[row].values[i].integer;
	if (digits != expected)
		fail_msg("%s: %ld in second %d, not %ld", fixture->query, (long)digits, trial->second, (long)expected);
	trial->exact_answers += trial->second >= SECONDS - 2;
}

static size_t next_slice(struct fixture *fixture)
{
	struct trial *trial = CONTAINER_OF(fixture, struct trial, fixture);

	if (trial->second == TROUBLED_SECOND && !fixture->executor->scheduler.printing &&
	    !executor_is_at_tables(&fixture->executor->scheduler) && !trial->steps_left--)
		assert_true(executor_start_afresh(fixture->executor));
	return 1;
}

/* Returns whether the troubled second had so many steps. */
static bool start_afresh_after(const struct table_query *query, int steps)
{
	struct trial trial = { .fixture = { .query = query->text,
					    .catalog = "CREATE STREAM a (k INT, v INT)",
					    .schemas = schemas,
					    .schema_count = LENGTH(schemas),
					    .standing = true,
					    .limit = 4 << 20,
					    .start = START,
					    .on_plan = attach_tables,
					    .on_answer = check_answer,
					    .next_slice = next_slice },
			       .query = query,
			       .steps_left = steps };
	struct fixture *fixture = &trial.fixture;

	fixture_open(fixture);
	for (; trial.second < SECONDS; trial.second++) {
		struct event row = { .time = START + trial.second * SECOND, .k = 2 + trial.second % 2 };

		for (size_t i = 0; i < fixture->plan->input_count; i++)
			if (!fixture->plan->inputs[i].table)
				fixture_push(fixture, i, &row, 1);
		fixture_advance(fixture, row.time + SECOND);
	}
	if (trial.exact_answers != 2)
		fail_msg("%s: the last answers are not exact, after step %d", query->text, steps);
	fixture_close(fixture);
	prefix_table_free(trial.tables[0]);
	prefix_table_free(trial.tables[1]);
	return trial.steps_left < 0;
}

static void test_answers_are_right_after_starting_afresh_at_any_step(void **state)
{
	(void)state;
	for (size_t i = 0; i < LENGTH(queries); i++) {
		int steps = 0;

		while (start_afresh_after(&queries[i], steps))
			steps++;
		assert_true(steps > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_answers_are_right_after_starting_afresh_at_any_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
