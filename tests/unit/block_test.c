/* Blocks and headings give back what went in, and refuse what is damaged. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "cql/types/tuple.h"

static const struct heading_column columns[] = {
	{ "n", TYPE_INT, UNIT_BYTES, .role = ROLE_COUNTER },
	{ "", TYPE_TEXT, UNIT_NONE, .role = ROLE_KEY },
	{ "net", TYPE_PREFIX, UNIT_NONE, .role = ROLE_KEY },
	{ "avg(len)", TYPE_FLOAT, UNIT_TCP_FLAGS, .role = ROLE_GAUGE },
};
static const struct heading heading = { columns, LENGTH(columns), .windowed = true, .graded = true };

/* A sink that writes down all that it is told. */
struct transcript {
	struct sink sink;
	char text[4096];
	size_t length;
};

#define note(sink, ...)                                                                                                \
	(((struct transcript *)(sink))->length +=                                                                      \
	 sprintf(((struct transcript *)(sink))->text + ((struct transcript *)(sink))->length, __VA_ARGS__))

static bool note_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)error;
	return note(sink, "[%ld %ld %d %d", tick->start, tick->end, tick->quality, tick->provisional);
}

static bool note_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	char text[VALUE_TEXT_SIZE];

	(void)error;
	for (size_t i = 0; i < heading.count; i++) {
		struct value shown =
			values[i].type == TYPE_TEXT ? values[i] : value_text(text, value_format(&values[i], text));

		note(sink, " %d:%.*s", values[i].type, (int)shown.text.length, shown.text.bytes);
	}
	return note(sink, " %d %d %a;", grade.quality, grade.bounded, grade.error);
}

static bool note_end(struct sink *sink, struct error *error)
{
	(void)error;
	return note(sink, "]");
}

#define TRANSCRIPT ((struct transcript){ .sink = { note_begin, note_row, note_end } })

static struct error error;

static void begin_tick(struct sink *sink, struct tick tick, int rows)
{
	struct value values[] = { value_integer(TYPE_INT, INT64_MIN), value_text("a,\xff", 3),
				  (struct value){ .type = TYPE_NULL }, value_real(-0.5) };

	assert_true(value_parse(TYPE_PREFIX, "2001:db8::/33", 13, &values[2]));
	assert_true(sink->begin(sink, &tick, &error));
	for (int i = 0; i < rows; i++) {
		assert_true(sink->row(
			sink, values,
			(struct grade){ (enum quality)i, i == QUALITY_ESTIMATED, i == QUALITY_ESTIMATED ? 0.1 : 0 },
			&error));
		values[i % 4] = (struct value){ 0 };
	}
}

static void send_last(struct sink *sink)
{
	begin_tick(sink, (struct tick){ -5, 30, QUALITY_SHORT, false }, 0);
	assert_true(sink->end(sink, &error));
}

static void send_ticks(struct sink *sink)
{
	begin_tick(sink, (struct tick){ TICK_NO_START, 20, QUALITY_PARTIAL, true }, 5);
	assert_true(sink->end(sink, &error));
	send_last(sink);
}

static void assert_plays(const struct block *block, size_t from, const struct transcript *expected)
{
	struct transcript played = TRANSCRIPT;

	assert_true(block_play(block->bytes + from, block->size - from, &heading, &played.sink, &error));
	assert_string_equal(played.text, expected->text);
}

static void test_round_trip(void **state)
{
	struct transcript all = TRANSCRIPT, last = TRANSCRIPT, open = TRANSCRIPT;
	struct budget budget = { .limit = 4096 };
	struct block *first, *second;
	struct recorder recorder;

	(void)state;
	send_ticks(&all.sink);
	send_last(&last.sink);
	begin_tick(&open.sink, (struct tick){ 30, .end = 40 }, 1);
	note_end(&open.sink, &error);

	recorder_start(&recorder, heading.count, &budget);
	send_ticks(&recorder.sink);
	begin_tick(&recorder.sink, (struct tick){ 30, .end = 40 }, 1);
	assert_true(recorder_take(&recorder, &first, &error));
	assert_true(recorder_take(&recorder, &second, &error));
	assert_null(second);
	assert_true(recorder.sink.end(&recorder.sink, &error));
	assert_true(recorder_take(&recorder, &second, &error));

	assert_plays(first, 0, &all);
	assert_plays(first, first->last_tick, &last);
	assert_plays(second, 0, &open);
	assert_true(first->start == 20 && first->first_end == 20 && first->last_end == 30 && first->rows == 5);
	assert_true(second->start == 30 && second->rows == 1);
	assert_true(first->quality == QUALITY_OTHER && second->quality == QUALITY_EXACT);

	recorder_free(&recorder);
	block_release(block_hold(first));
	assert_int_equal(budget.used, first->size + second->size);
	block_release(first);
	block_release(second);
	assert_int_equal(budget.used, 0);
}

static void test_budget(void **state)
{
	static const char long_text[2000] = "";
	struct value values[LENGTH(columns)] = { [1] = value_text(long_text, sizeof long_text) };
	struct transcript last = TRANSCRIPT;
	struct budget budget = { .limit = 1000 };
	struct recorder recorder;
	struct block *block;

	(void)state;
	recorder_start(&recorder, heading.count, &budget);
	begin_tick(&recorder.sink, (struct tick){ 0 }, 1);
	assert_false(recorder.sink.row(&recorder.sink, values, GRADE(QUALITY_EXACT), &error));
	recorder_free(&recorder);
	assert_int_equal(budget.used, 0);
	send_last(&recorder.sink);
	send_last(&last.sink);
	assert_true(recorder_take(&recorder, &block, &error));
	assert_plays(block, 0, &last);
	block_release(block);
}

static void test_cut_blocks(void **state)
{
	struct budget budget = { .limit = 4096 };
	struct recorder recorder;
	struct block *block;

	(void)state;
	recorder_start(&recorder, heading.count, &budget);
	send_ticks(&recorder.sink);
	assert_true(recorder_take(&recorder, &block, &error));
	for (size_t size = 1; size < block->size; size++) {
		uint8_t *cut = memcpy(malloc(size), block->bytes, size);

		assert_int_equal(block_play(cut, size, &heading, &TRANSCRIPT.sink, &error), size == block->last_tick);
		free(cut);
	}
	block_release(block);
}

static void test_invalid_values(void **state)
{
	static const struct {
		enum type type;
		uint8_t bytes[10];
	} cases[] = {
		{ TYPE_BOOL, { TUPLE_BOOL + 1, 2 } },
		{ TYPE_MAC, { TUPLE_MAC - 1 } },
		{ TYPE_FLOAT, { TUPLE_FLOAT, 0xff, 0xf0 } },
		{ TYPE_PREFIX, { TUPLE_PREFIX4, 10, 0, 0, 0, 33 } },
		{ TYPE_PREFIX, { TUPLE_PREFIX4, 10, 0, 0, 1, 24 } },
		{ TYPE_INT, { TUPLE_INT + 9 } },
		{ TYPE_INT, { TUPLE_TIME } },
		{ TYPE_IP, { TUPLE_IPV6 } },
		{ TYPE_TEXT, "\xa1no ending" },
	};
	struct value value;

	(void)state;
	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_null(tuple_read(cases[i].bytes, cases[i].bytes + 10, cases[i].type, &value));
}

static void test_headings(void **state)
{
	struct budget budget = { .limit = 4096 };
	struct buffer bytes = { 0 };

	(void)state;
	assert_true(heading_encode(&heading, &bytes, &budget, &error));

	struct heading *read = heading_decode(bytes.bytes, bytes.size, &error);

	assert_null(heading_decode(bytes.bytes, bytes.size - 1, &error));
	assert_null(heading_decode(bytes.bytes, 1, &error));
	bytes.bytes[1] = TYPE_MAC + 1;
	assert_null(heading_decode(bytes.bytes, bytes.size, &error));
	buffer_free(&bytes, &budget);
	assert_true(read->count == heading.count && read->windowed && read->graded && !read->streamed);
	for (size_t i = 0; i < heading.count; i++) {
		assert_string_equal(read->columns[i].name, columns[i].name);
		assert_true(read->columns[i].type == columns[i].type && read->columns[i].unit == columns[i].unit &&
			    read->columns[i].role == columns[i].role);
	}
	free(read);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_round_trip), cmocka_unit_test(test_budget),
		cmocka_unit_test(test_cut_blocks), cmocka_unit_test(test_invalid_values),
		cmocka_unit_test(test_headings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
