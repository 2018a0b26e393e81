/* ROWS windows that share their rows give the answers of a plain count, however far apart their queries are. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/unit_weights.h"
#include "tests/unit/executor_fixture.h"

enum { ROWS = 24000, READERS = 5, MOST_KEYS = 100, FIRST_POSITION = 1000003, AMPLE = 64 << 20 };

static struct event events[ROWS];
static struct shared_rows shared;
static struct rng rng;

struct reader {
	struct fixture fixture;
	char query[160];
	size_t size, next;
	uint16_t given[ROWS]; /* the events that it has had */
	size_t given_count;
	int checked;
};

static struct reader readers[READERS];

static size_t below(size_t limit)
{
	return rng_next(&rng) % limit;
}

static void check_answer(struct fixture *fixture)
{
	enum { ROW_NUMBER, KEY, COUNT, SUM, LEAST, MOST, WIDTH };
	struct reader *reader = CONTAINER_OF(fixture, struct reader, fixture);
	int64_t wanted[MOST_KEYS][WIDTH] = { 0 };
	size_t end = (size_t)fixture->rows->values[ROW_NUMBER].integer, groups = 0;

	if (fixture->tick.quality == QUALITY_PARTIAL)
		return;
	for (size_t i = end - MIN(end, reader->size); i < end; i++) {
		const struct event *event = &events[reader->given[i]];
		int64_t *group = wanted[event->k];

		group[LEAST] = group[COUNT] ? MIN(group[LEAST], event->v) : event->v;
		group[MOST] = group[COUNT] ? MAX(group[MOST], event->v) : event->v;
		group[SUM] += event->v;
		groups += !group[COUNT]++;
	}
	assert_int_equal(fixture->row_count, groups);
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++)
		for (size_t column = COUNT; column < WIDTH; column++)
			assert_int_equal(row->values[column].integer, wanted[row->values[KEY].integer][column]);
	reader->checked++;
}

static void open_reader(struct reader *reader, size_t size, size_t first, bool grouped, size_t limit)
{
	*reader = (struct reader){ .fixture = { .query = reader->query,
						.catalog = "CREATE STREAM s (k INT, v INT);",
						.standing = true,
						.limit = limit,
						.start = SECOND,
						.on_answer = check_answer,
						.shared_rows = &shared },
				   .size = size,
				   .next = first };
	snprintf(reader->query, sizeof reader->query,
		 "SELECT %s, COUNT(*), SUM(v), MIN(v), MAX(v) FROM s [ROWS %zu] %s OUTPUT EVERY %zu ROWS",
		 grouped ? "k" : "0", size, grouped ? "GROUP BY k" : "", 500 + below(1000));
	fixture_open(&reader->fixture);
}

static void give(struct reader *reader, size_t most, bool positioned)
{
	size_t count = MIN(most, ROWS - reader->next);

	for (size_t i = 0; i < count; i++)
		reader->given[reader->given_count++] = (uint16_t)(reader->next + i);
	reader->fixture.position = positioned ? FIRST_POSITION + (int64_t)reader->next : 0;
	fixture_push(&reader->fixture, 0, events + reader->next, count);
	reader->next += count;
}

/* The values are random, few, rising or falling, for a stretch at a time. */
static void make_events(size_t keys)
{
	for (size_t i = 0, shape = 0; i < ROWS; i++) {
		const int64_t values[] = { (int64_t)below(1 << 30) - (1 << 29), (int64_t)below(3), (int64_t)i,
					   -(int64_t)i };

		shape = below(1500) ? shape : below(LENGTH(values));
		events[i] = (struct event){ .time = SECOND, .k = (int64_t)below(keys), .v = values[shape] };
	}
}

/* Readers start late, fall behind, miss rows, get some without positions, and end early. */
static void each_reader_has_its_own_last_rows(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < setting("SEEDS", 6); seed++) {
		rng.state = seed;

		size_t keys = (size_t[]){ 1, 7, MOST_KEYS }[seed % 3];

		make_events(keys);
		for (size_t i = 0; i < READERS; i++)
			open_reader(&readers[i], 1 + below((size_t)40 << (2 * i)), below(2) * below(ROWS / 2), keys > 1,
				    AMPLE);
		for (size_t open = READERS; open;) {
			struct reader *reader = &readers[below(READERS)];

			if (!reader->fixture.executor)
				continue;
			reader->next += below(30) ? 0 : below(MIN(ROWS - reader->next, 3000));
			give(reader, 1 + below(below(4) ? BATCH_ROWS : 3), below(20));
			fixture_set_limit(&reader->fixture, AMPLE);
			if (reader->next < ROWS)
				continue;
			fixture_finish(&reader->fixture, SECOND);
			assert_int_equal(reader->checked, reader->fixture.answer_count);
			fixture_close(&reader->fixture);
			reader->fixture.executor = NULL;
			open--;
		}
		assert_null(shared.blocks);
	}
}

static size_t memory_of_windows(size_t count)
{
	size_t memory = 0;

	for (size_t i = 0; i < count; i++) {
		open_reader(&readers[i], ROWS, 0, true, AMPLE);
		memory -= executor_memory(readers[i].fixture.executor);
		while (readers[i].next < ROWS)
			give(&readers[i], BATCH_ROWS, true);
	}
	for (size_t i = 0; i < count; i++) {
		fixture_set_limit(&readers[i].fixture, AMPLE);
		memory += executor_memory(readers[i].fixture.executor);
	}
	for (size_t i = 0; i < count; i++)
		fixture_close(&readers[i].fixture);
	return memory;
}

static void the_rows_are_charged_once(void **state)
{
	(void)state;
	for (size_t i = 0; i < ROWS; i++)
		events[i] = (struct event){ .time = SECOND, .v = 5 };

	size_t one = memory_of_windows(1);

	assert_in_range(one, 2 * sizeof(int64_t) * ROWS, 3 * sizeof(int64_t) * ROWS);
	assert_in_range(memory_of_windows(READERS), one, one + one / 10);
}

static void a_reader_that_lacks_memory_is_partial_alone(void **state)
{
	(void)state;
	make_events(3);
	open_reader(&readers[0], ROWS - 1, 0, true, AMPLE);
	open_reader(&readers[1], ROWS - 1, 0, true, 560 << 10);
	for (size_t i = 2; i--;)
		while (readers[i].next < ROWS)
			give(&readers[i], BATCH_ROWS, true);
	assert_int_equal(readers[0].checked, readers[0].fixture.answer_count);
	assert_int_equal(readers[1].fixture.tick.quality, QUALITY_PARTIAL);
	for (size_t i = 0; i < 2; i++)
		fixture_close(&readers[i].fixture);
	assert_null(shared.blocks);
}

/* Each row's value is its number. */
static void check_self_join(struct fixture *fixture)
{
	const struct value *values = fixture->rows->values;
	int64_t row_number = values[0].integer;

	assert_int_equal(values[1].integer, row_number);
	assert_int_equal(values[2].integer, MAX(row_number - 19, 1));
	assert_int_equal(values[3].integer, row_number);
}

/* Some rows come before the tick that they belong to has begun, and wait for it. */
static void both_sides_of_a_self_join_are_at_the_row_that_is_answered(void **state)
{
	enum { PARTS = 40 };
	struct fixture fixture = { .query = "SELECT MAX(x.v), MIN(y.v), MAX(y.v) FROM s [ROWS 1] x "
					    "JOIN s [ROWS 20] y ON x.k = y.k OUTPUT EVERY 7 ROWS",
				   .catalog = "CREATE STREAM s (k INT, v INT);",
				   .standing = true,
				   .limit = AMPLE,
				   .start = SECOND,
				   .on_answer = check_self_join,
				   .shared_rows = &shared };
	int64_t time = SECOND, given = 0;

	(void)state;
	rng.state = 1;
	fixture_open(&fixture);
	for (size_t part = 0; part < PARTS; part++) {
		size_t count = 1 + below(100);

		time += (int64_t)below(2) * SECOND;
		fixture.position = FIRST_POSITION + given;
		for (size_t i = 0; i < count; i++)
			events[i] = (struct event){ .time = time, .v = ++given };
		fixture_push(&fixture, 0, events, count);
		if (!below(3))
			fixture_advance(&fixture, time);
	}
	fixture_advance(&fixture, time + SECOND);
	assert_int_equal(fixture.answer_count, 1 + given / 7);
	fixture_close(&fixture);
}

static void check_texts(struct fixture *fixture)
{
	assert_int_not_equal(fixture->tick.quality, QUALITY_PARTIAL);
	assert_int_equal(fixture->rows->values[1].integer, MIN(fixture->rows->values[0].integer, 600));
}

/* The window takes 1.2 MB, and a block of such rows 4 MB. */
static void texts_that_have_left_do_not_crowd_out_a_window(void **state)
{
	enum { LENGTH_OF_TEXT = 2000, PART_ROWS = 50 };
	static char text[LENGTH_OF_TEXT];
	struct fixture fixture = { .query = "SELECT COUNT(t) FROM s [ROWS 600] OUTPUT EVERY 100 ROWS",
				   .catalog = "CREATE STREAM s (t TEXT);",
				   .standing = true,
				   .limit = 5 << 20,
				   .start = SECOND,
				   .on_answer = check_texts,
				   .shared_rows = &shared };
	struct value texts[PART_ROWS];
	bool nulls[PART_ROWS] = { 0 };
	int64_t times[PART_ROWS];
	struct row_batch part = { .columns = &(struct vector){ .type = TYPE_TEXT, .nulls = nulls, .values = texts },
				  .width = 1,
				  .count = PART_ROWS,
				  .weights = unit_weights(1),
				  .times = times };

	(void)state;
	for (size_t i = 0; i < PART_ROWS; i++) {
		texts[i] = value_text(memset(text, 'a', sizeof text), sizeof text);
		times[i] = SECOND;
	}
	fixture_open(&fixture);
	for (int64_t row = 0; row < 5000; row += PART_ROWS)
		fixture_work(&fixture,
			     executor_push_at(fixture.executor, 0, &part, FIRST_POSITION + row, &fixture.error));
	assert_int_equal(fixture.answer_count, 51);
	fixture_close(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(each_reader_has_its_own_last_rows),
					    cmocka_unit_test(the_rows_are_charged_once),
					    cmocka_unit_test(a_reader_that_lacks_memory_is_partial_alone),
					    cmocka_unit_test(both_sides_of_a_self_join_are_at_the_row_that_is_answered),
					    cmocka_unit_test(texts_that_have_left_do_not_crowd_out_a_window) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
