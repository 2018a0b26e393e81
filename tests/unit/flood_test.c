/* A live query in a flood: a port scan cannot hide among groups of one value, and work that would take too long ends
 * when the query is told to give way. Expected values are counts of what was sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cql/exec/accuracy/rng.h"
#include "tests/unit/executor_fixture.h"

#define START (1000 * SECOND)
#define CATALOG "CREATE STREAM s (k INT, v INT)"

enum { MEMORY = 2 << 20, SECONDS = 8, FLOOD = 40000, SCANNED = 200, SCANNER = -1, HUGE_GROUP = -2, SEEDS = 2 };

static const struct {
	const char *query;
	int range; /* in seconds */
} scans[] = {
	{ .query = "SELECT k, COUNT(DISTINCT v) FROM s [TUMBLE 1s] GROUP BY k", .range = 1 },
	{ .query = "SELECT k, COUNT(DISTINCT v) FROM s [TUMBLE 4s] GROUP BY k HAVING COUNT(DISTINCT v) > 50",
	  .range = 4 },
	{ .query = "SELECT k, COUNT(DISTINCT v) FROM s [RANGE 3s SLIDE 1s] GROUP BY k", .range = 3 },
	{ .query = "SELECT k, COUNT(DISTINCT v) FROM s [RANGE 3s SLIDE 1s] GROUP BY k HAVING COUNT(DISTINCT v) > 50",
	  .range = 3 },
	{ .query = "SELECT k, COUNT(DISTINCT v) FROM s GROUP BY k", .range = SECONDS },
};

/* Each second the scanner has SCANNED new values, spread evenly through the flood. Every other row has a value of its
 * own, and belongs to the huge group or else to a group of its own. Some of those come several times, so that the
 * groups with the most rows are not the ones with the most values. */
static void send_second(struct fixture *fixture, struct rng *rng, int second, int huge_percent, int64_t *huge)
{
	struct event events[FLOOD / SCANNED];

	for (int batch = 0; batch < SCANNED; batch++) {
		int64_t time = START + second * SECOND + batch;

		for (int i = 0; i < FLOOD / SCANNED; i++) {
			int64_t value = (int64_t)second * FLOOD + batch * (FLOOD / SCANNED) + i;
			bool is_huge = rng_next(rng) % 100 < (uint64_t)huge_percent;

			events[i] = (struct event){ .time = time,
						    .k = !i        ? SCANNER
							 : is_huge ? HUGE_GROUP
								   : value,
						    .v = value };
			*huge += events[i].k == HUGE_GROUP;
		}
		fixture_push(fixture, 0, events, FLOOD / SCANNED);
		for (int i = 0; i < 20; i++)
			events[i] = events[FLOOD / SCANNED - 1];
		fixture_push(fixture, 0, events, 20);
	}
}

static int64_t count_of(const struct fixture *fixture, int64_t key)
{
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++)
		if (row->values[0].type != TYPE_NULL && row->values[0].integer == key)
			return row->values[1].integer;
	return 0;
}

static void check_count(const struct fixture *fixture, int64_t key, int64_t least, int64_t most)
{
	int64_t count = count_of(fixture, key);

	if (count < least || count > most)
		fail_msg("%s, seed %lu: at %ld s key %ld has %ld values, and not %ld to %ld", fixture->query,
			 (unsigned long)fixture->seed, (long)((fixture->tick.end - START) / SECOND), (long)key,
			 (long)count, (long)least, (long)most);
}

/* The scanner may lose its first few values, from before it stood out. */
static void scan_in_flood(size_t which, uint64_t seed, int huge_percent)
{
	struct fixture fixture = { .query = scans[which].query,
				   .catalog = CATALOG,
				   .standing = true,
				   .limit = MEMORY,
				   .start = START,
				   .seed = seed };
	struct rng rng = { .state = seed };
	int64_t huge[SECONDS + 1] = { 0 }; /* its values before each second */

	fixture_open(&fixture);
	for (int second = 1; second <= SECONDS; second++) {
		int seconds = MIN(second, scans[which].range);

		huge[second] = huge[second - 1];
		send_second(&fixture, &rng, second - 1, huge_percent, &huge[second]);
		fixture_advance(&fixture, START + second * SECOND);
		if (fixture.tick.end != START + second * SECOND)
			continue;
		check_count(&fixture, SCANNER, (int64_t)seconds * SCANNED * 9 / 10, (int64_t)seconds * SCANNED);
		check_count(&fixture, HUGE_GROUP, huge_percent ? SCANNED : 0, huge[second] - huge[second - seconds]);
	}
	assert_int_equal(fixture.tick.end, START + SECONDS * SECOND);
	assert_int_equal(fixture.tick.quality, QUALITY_PARTIAL);
	fixture_close(&fixture);
}

static void scan_in_floods(int huge_percent)
{
	uint64_t seeds = setting("SEEDS", SEEDS);

	for (uint64_t seed = 0; seed < seeds; seed++)
		for (size_t i = 0; i < LENGTH(scans); i++)
			scan_in_flood(i, seed, huge_percent);
}

static void test_the_group_with_the_most_values_survives(void **state)
{
	(void)state;
	scan_in_floods(0);
}

static void test_a_second_victim_survives_beside_a_huge_group(void **state)
{
	(void)state;
	scan_in_floods(100);
}

static void test_both_survive_among_groups_of_one_value(void **state)
{
	(void)state;
	scan_in_floods(50);
}

/* A positive v is a connection to k, and its negative is that connection's end. */
#define OPENED "FROM s [TUMBLE 1s] WHERE v > 0"
#define CLOSED "FROM s [TUMBLE 1s] WHERE v < 0"

static const char *const unfinished[] = {
	"SELECT k, COUNT(*) AS n FROM (SELECT k, v " OPENED " EXCEPT SELECT k, -v " CLOSED ") GROUP BY k HAVING n > 20",
	"SELECT k, COUNT(*) AS n " OPENED " AND v NOT IN (SELECT -v " CLOSED ") GROUP BY k HAVING n > 20",
	"SELECT a.k, COUNT(*) AS n FROM (SELECT k, v " OPENED ") a LEFT JOIN (SELECT v " CLOSED ") b ON a.v = -b.v "
	"WHERE b.v IS NULL GROUP BY a.k HAVING n > 20",
	"SELECT k, SUM(n) FROM (SELECT k, COUNT(*) AS n FROM (SELECT k, v " OPENED " EXCEPT SELECT k, -v " CLOSED
	") GROUP BY k HAVING n > 20) [RANGE UNBOUNDED] GROUP BY k",
};

/* A healthy server's connections all end, and those to a victim never do. The flood's rows have that sign, and go to
 * one target or each to its own. */
static void unfinished_in_flood(const char *query, int sign, bool one_target, int64_t least)
{
	enum { HEALTHY = -3, VICTIM = -4, BATCH = FLOOD / SCANNED };
	struct fixture fixture = {
		.query = query, .catalog = CATALOG, .standing = true, .limit = MEMORY, .start = START, .seed = 1
	};
	struct event events[BATCH];
	int64_t value = 1;

	fixture_open(&fixture);
	for (int batch = 0; batch < SCANNED; batch++) {
		for (int i = 0; i < BATCH; i++, value++)
			events[i] = (struct event){ .time = START + batch,
						    .k = one_target ? HUGE_GROUP : value,
						    .v = sign * value };
		events[0] = (struct event){ .time = START + batch, .k = HEALTHY, .v = -(value - 1) - 2 * FLOOD };
		events[1] = (struct event){ .time = START + batch, .k = HEALTHY, .v = -events[0].v };
		events[2] = (struct event){ .time = START + batch, .k = VICTIM, .v = value + 4 * FLOOD };
		fixture_push(&fixture, 0, events, BATCH);
	}
	fixture_advance(&fixture, START + SECOND);
	assert_int_equal(fixture.tick.quality, QUALITY_PARTIAL);
	check_count(&fixture, HEALTHY, 0, 0);
	check_count(&fixture, VICTIM, least, SCANNED);
	fixture_close(&fixture);
}

static void test_a_flood_of_subtracted_rows_invents_none(void **state)
{
	(void)state;
	for (size_t i = 0; i < LENGTH(unfinished); i++) {
		unfinished_in_flood(unfinished[i], -1, false, 0);
		unfinished_in_flood(unfinished[i], -1, true, 0);
	}
}

static void test_a_second_victim_survives_in_an_except(void **state)
{
	(void)state;
	unfinished_in_flood(unfinished[0], 1, false, SCANNED * 9 / 10);
	unfinished_in_flood(unfinished[0], 1, true, SCANNED * 9 / 10);
}

/* The record of evicted keys was sized for the higher limit, and must shrink too. */
static void test_known_keys_stay_known_when_the_limit_falls(void **state)
{
	enum { HIGH_LIMIT = 16 << 20, BATCHES = 300 };
	struct fixture fixture = { .query = "ISTREAM(SELECT DISTINCT k FROM s [RANGE UNBOUNDED])",
				   .catalog = CATALOG,
				   .standing = true,
				   .limit = HIGH_LIMIT,
				   .start = START };
	struct event events[BATCH_ROWS];
	size_t announced[2] = { 0 };

	(void)state;
	fixture_open(&fixture);
	for (int batch = 0; batch < 2 * BATCHES; batch++) {
		if (batch == BATCHES) {
			assert_int_equal(fixture.tick.quality, QUALITY_PARTIAL);
			fixture_set_limit(&fixture, executor_least_memory(fixture.plan));
			fixture_work(&fixture, true);
		}
		for (int i = 0; i < BATCH_ROWS; i++)
			events[i] =
				(struct event){ .time = START + batch * SECOND, .k = batch % BATCHES * BATCH_ROWS + i };
		fixture_push(&fixture, 0, events, BATCH_ROWS);
		fixture_advance(&fixture, START + (batch + 1) * SECOND);
		for (size_t i = 0; i < fixture.row_count; i++)
			announced[batch / BATCHES] += fixture.rows[i].grade.quality != QUALITY_OTHER;
	}
	assert_in_range(announced[0], BATCHES * BATCH_ROWS / 2, BATCHES * BATCH_ROWS);
	assert_int_equal(announced[1], 0);
	fixture_close(&fixture);
}

/* 50,000 rows of one key make 2,500 million pairs, which would take 600,000 slices. */
static void test_a_quadratic_join_gives_way_and_recovers(void **state)
{
	enum { BATCHES = 50, ROWS = 1000, CALM_ROWS = 10, SLICES_BEFORE = 100, MOST_SLICES_AFTER = 2000 };
	struct fixture fixture = { .query = "SELECT COUNT(*) FROM s [RANGE 2s SLIDE 1s] x JOIN s [RANGE 2s SLIDE 1s] y "
					    "ON x.k = y.k AND x.v <> y.v",
				   .catalog = CATALOG,
				   .standing = true,
				   .limit = 64 << 20,
				   .start = START };
	struct event events[ROWS];
	int slices = 0;

	(void)state;
	fixture_open(&fixture);
	for (int batch = 0; batch < BATCHES; batch++) {
		for (int i = 0; i < ROWS; i++)
			events[i] = (struct event){ .time = START, .v = batch * ROWS + i };
		fixture_push(&fixture, 0, events, ROWS);
	}
	assert_true(executor_advance(fixture.executor, START + SECOND, &fixture.error));
	for (; executor_is_busy(fixture.executor); slices++) {
		if (slices == SLICES_BEFORE)
			executor_give_way(fixture.executor, START + 2 * SECOND);
		assert_true(executor_resume(fixture.executor, USUAL_SLICE, &fixture.error));
		assert_in_range(slices, 0, SLICES_BEFORE + MOST_SLICES_AFTER);
	}
	assert_int_equal(fixture.tick.end, START + 2 * SECOND);
	assert_int_equal(fixture.tick.quality, QUALITY_PARTIAL);
	for (int second = 2; second < 5; second++) {
		for (int i = 0; i < CALM_ROWS; i++)
			events[i] = (struct event){ .time = START + second * SECOND, .v = second * CALM_ROWS + i };
		fixture_push(&fixture, 0, events, CALM_ROWS);
		fixture_advance(&fixture, START + (second + 1) * SECOND);
		assert_int_equal(fixture.tick.quality, second == 2 ? QUALITY_PARTIAL : QUALITY_EXACT);
	}
	assert_int_equal(fixture.rows->values[0].integer, 2 * CALM_ROWS * (2 * CALM_ROWS - 1));
	fixture_close(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_group_with_the_most_values_survives),
		cmocka_unit_test(test_a_second_victim_survives_beside_a_huge_group),
		cmocka_unit_test(test_both_survive_among_groups_of_one_value),
		cmocka_unit_test(test_a_flood_of_subtracted_rows_invents_none),
		cmocka_unit_test(test_a_second_victim_survives_in_an_except),
		cmocka_unit_test(test_known_keys_stay_known_when_the_limit_falls),
		cmocka_unit_test(test_a_quadratic_join_gives_way_and_recovers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
