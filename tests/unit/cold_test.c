/* Cold blocks give back the bytes of the hot ones that went in, and a search finds what testing every row finds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/cold/slab.h"

enum { COLUMN_LIMIT = 9, MEMBER_LIMIT = 12 };
enum shape { CONSTANT, FEW, KEYED, WILD, RISING, NEAR_TICK, NEAR_NEIGHBOUR, EXTREME, SHAPES };

static struct budget budget = { .limit = SIZE_MAX };
static struct error error;
static struct heading_column columns[COLUMN_LIMIT];
static struct heading heading = { .columns = columns };
static struct cold_member members[MEMBER_LIMIT];
static struct block *blocks[MEMBER_LIMIT];
static size_t member_count;
static struct buffer summary, body;
static char letters[400];
static uint64_t serial;

static size_t below(size_t limit)
{
	return (size_t)lrand48() % limit;
}

static uint64_t wild(void)
{
	return (uint64_t)mrand48() << 32 ^ (uint64_t)lrand48();
}

static struct value value_from(enum type type, uint64_t number)
{
	struct value value = { .type = TYPE_IP, .ipv6 = number % 3 == 1 };
	uint64_t words[] = { number * 0x9e3779b97f4a7c15, number };

	switch (type) {
	case TYPE_NULL:
		return (struct value){ 0 };
	case TYPE_FLOAT:
		return value_real((double)(int64_t)number / 7);
	case TYPE_TEXT:
		return value_text(letters + number % 200, number / 3 % 101);
	case TYPE_IP:
	case TYPE_PREFIX:
		value.bits = value.ipv6 ? 128 : 32;
		memcpy(value.address, words, value.bits / 8);
		return type == TYPE_IP ? value : value_network(&value, number % 129);
	default:
		return value_integer(type, (int64_t)(type == TYPE_BOOL  ? number & 1
						     : type == TYPE_MAC ? number << 16 >> 16
									: number));
	}
}

static void record_tick(struct sink *sink, const enum shape *shapes, const bool *holed, int64_t end, size_t rows)
{
	static const uint64_t extremes[] = { 0, UINT64_MAX, INT64_MAX, (uint64_t)INT64_MIN };
	struct tick tick = { below(4) ? end - 1000 : TICK_NO_START, end, below(4) ? 0 : below(4), !below(5) };
	bool graded = !below(4);

	assert_true(sink->begin(sink, &tick, &error));
	while (rows--) {
		struct grade grade = { graded ? below(5) : 0, graded && below(2), (double)below(100) / 64 };
		uint64_t key = below(40), number = 0;
		struct value row[COLUMN_LIMIT];

		serial += below(3);
		for (size_t i = 0; i < heading.count; i++) {
			const uint64_t numbers[SHAPES] = { 443,
							   below(5),
							   key * (i + 1),
							   wild(),
							   serial * 1000,
							   (uint64_t)end - below(99),
							   number + below(4),
							   extremes[below(4)] };

			number = numbers[shapes[i]];
			row[i] = value_from(holed[i] && (shapes[i] == KEYED ? key : below(99)) % 3 == 0
						    ? TYPE_NULL
						    : columns[i].type,
					    number);
		}
		assert_true(sink->row(sink, row, grade, &error));
	}
	assert_true(sink->end(sink, &error));
}

static void add_member(struct recorder *recorder)
{
	struct block **block = &blocks[member_count];

	assert_true(recorder_take(recorder, block, &error));
	members[member_count] = (struct cold_member){ (int64_t)member_count * 3 + 1, wild(), (*block)->rows,
						      (*block)->bytes, (*block)->size };
	member_count++;
}

static void pack(void)
{
	summary.size = body.size = 0;
	assert_true(cold_pack(&heading, members, member_count, SIZE_MAX, &summary, &body, NULL, &error));
}

static void release(void)
{
	while (member_count)
		block_release(blocks[--member_count]);
}

/* A few seeds make more rows than a slab holds. */
static void make_block(int seed)
{
	enum shape shapes[COLUMN_LIMIT];
	bool holed[COLUMN_LIMIT];
	struct recorder recorder;
	int64_t end = seed % 2 ? 1700000000000000000 : -5000000;

	srand48(seed);
	serial = 0;
	for (size_t i = 0; i < sizeof letters; i++)
		letters[i] = (char)(1 + below(255));
	heading.count = 1 + below(COLUMN_LIMIT);
	for (size_t i = 0; i < heading.count; i++) {
		enum type type = below(2) ? below(TYPE_MAC + 1) : seed % 3 ? TYPE_INT : TYPE_TIME;

		columns[i] = (struct heading_column){ "c", type, .role = below(3) ? ROLE_KEY : ROLE_GAUGE };
		shapes[i] = below(3) ? below(SHAPES) : seed % 4 ? KEYED : NEAR_NEIGHBOUR;
		holed[i] = !below(4);
	}
	recorder_start(&recorder, heading.count, &budget);
	for (size_t left = seed % 100 ? 1 + below(MEMBER_LIMIT) : 3; left; left--) {
		for (size_t ticks = below(4) ? 1 : 2; ticks; ticks--) {
			end += (int64_t)below(3) * 1000;
			record_tick(&recorder.sink, shapes, holed, end,
				    seed % 100 ? below(1 + below(60)) : SLAB_ROW_LIMIT / 3 + below(2000));
		}
		add_member(&recorder);
	}
	pack();
}

static void test_round_trip(void **state)
{
	(void)state;
	for (int seed = 1; seed <= 300; seed++) {
		make_block(seed);

		struct cold_reader *reader = cold_open(&heading, NULL, NULL, &error);
		struct cold_contents contents;
		struct recorder recorder;
		struct block *block;
		size_t next = 0;

		assert_true(cold_begin(reader, &summary, &contents, &error));
		recorder_start(&recorder, heading.count, &budget);
		for (size_t i = 0; i < member_count; i++) {
			for (; next < contents.count && contents.ticks[next].id == members[i].id; next++) {
				assert_int_equal(contents.ticks[next].batch, members[i].batch);
				assert_int_equal(contents.ticks[next].last_end, blocks[i]->last_end);
				assert_true(cold_play(reader, &body, &contents.ticks[next], &recorder.sink, &error));
			}
			assert_true(recorder_take(&recorder, &block, &error));
			assert_int_equal(block->size, members[i].size);
			assert_memory_equal(block->bytes, members[i].bytes, block->size);
			block_release(block);
		}
		assert_int_equal(next, contents.count);
		cold_close(reader);
		release();
	}
}

/* Records the rows that match, with NULL for what is not wanted; and only every `stride`th tick. */
struct sieve {
	struct sink sink;
	struct recorder recorder;
	const struct search *search;
	const bool *wanted;
	size_t stride, ticks;
};

static bool matches(const struct search *search, const struct value *row)
{
	for (const struct search_clause *clause = search->clauses; clause < search->clauses + search->count; clause++) {
		size_t passed = 0;

		for (const struct search_test *test = clause->tests; test < clause->tests + clause->count; test++)
			passed += row[test->column].type &&
				  !(test->low.type && value_compare(&row[test->column], &test->low) < 0) &&
				  !(test->high.type && value_compare(&row[test->column], &test->high) > 0);
		if (!passed)
			return false;
	}
	return true;
}

static bool sieve_begin(struct sink *sink, const struct tick *tick, struct error *failure)
{
	struct sieve *sieve = (struct sieve *)sink;

	return sieve->ticks % sieve->stride || sieve->recorder.sink.begin(&sieve->recorder.sink, tick, failure);
}

static bool sieve_row(struct sink *sink, const struct value *values, struct grade grade, struct error *failure)
{
	struct sieve *sieve = (struct sieve *)sink;
	struct value row[COLUMN_LIMIT] = { 0 };

	for (size_t i = 0; i < heading.count; i++)
		if (sieve->wanted[i])
			row[i] = values[i];
	return sieve->ticks % sieve->stride || !(grade.quality == QUALITY_OTHER || matches(sieve->search, values)) ||
	       sieve->recorder.sink.row(&sieve->recorder.sink, row, grade, failure);
}

static bool sieve_end(struct sink *sink, struct error *failure)
{
	struct sieve *sieve = (struct sieve *)sink;

	return sieve->ticks++ % sieve->stride || sieve->recorder.sink.end(&sieve->recorder.sink, failure);
}

static struct search_test random_test(void)
{
	size_t column = below(heading.count);
	uint64_t number = below(2) ? below(5) : below(40) * (column + 1);
	struct value a = value_from(columns[column].type, number), b = value_from(columns[column].type, below(500));
	struct search_test test = { column, a, a };

	if (below(2))
		*(value_compare(&a, &b) < 0 ? &test.high : &test.low) = b;
	if (!below(4))
		*(below(2) ? &test.high : &test.low) = (struct value){ 0 };
	return test;
}

/* Returns how many rows were found. */
static uint64_t check_search(const struct search *search, const bool *wanted, size_t stride)
{
	struct sieve sieve = { { sieve_begin, sieve_row, sieve_end }, .search = search, wanted, stride };
	struct cold_reader *reader = cold_open(&heading, search, wanted, &error);
	struct block *expected, *found;
	struct cold_contents contents;
	struct recorder recorder;

	recorder_start(&sieve.recorder, heading.count, &budget);
	recorder_start(&recorder, heading.count, &budget);
	for (size_t i = 0; i < member_count; i++)
		assert_true(block_play(members[i].bytes, members[i].size, &heading, &sieve.sink, &error));
	assert_true(cold_begin(reader, &summary, &contents, &error));
	for (size_t i = 0; i < contents.count; i += stride)
		assert_true(cold_play(reader, &body, &contents.ticks[i], &recorder.sink, &error));
	assert_true(recorder_take(&sieve.recorder, &expected, &error));
	assert_true(recorder_take(&recorder, &found, &error));
	assert_int_equal(found->size, expected->size);
	assert_memory_equal(found->bytes, expected->bytes, found->size);

	uint64_t rows = found->rows;

	block_release(expected);
	block_release(found);
	cold_close(reader);
	return rows;
}

static void test_searches(void **state)
{
	size_t fruitful = 0;

	(void)state;
	for (int seed = 1001; seed <= 1200; seed++) {
		make_block(seed);
		for (int round = 0; round < 5; round++) {
			struct search_test tests[3][3];
			struct search_clause clauses[3];
			bool wanted[COLUMN_LIMIT];

			for (size_t i = 0; i < LENGTH(clauses); i++) {
				clauses[i] = (struct search_clause){ tests[i], 1 + below(3) };
				for (size_t j = 0; j < clauses[i].count; j++)
					tests[i][j] = random_test();
			}
			for (size_t i = 0; i < COLUMN_LIMIT; i++)
				wanted[i] = below(3);
			fruitful += check_search(&(struct search){ clauses, 1 + below(3) }, wanted, 1 + below(2)) > 0;
		}
		release();
	}
	assert_in_range(fruitful, 300, 950);
}

static bool needs_body(struct search_test first, struct search_test second)
{
	struct search_clause clauses[] = { { &first, 1 }, { &second, 1 } };
	struct cold_reader *reader = cold_open(&heading, &(struct search){ clauses, 2 }, NULL, &error);
	struct cold_contents contents;

	assert_true(cold_begin(reader, &summary, &contents, &error));
	cold_close(reader);
	return contents.needs_body;
}

static void test_summaries_rule_out_blocks(void **state)
{
	struct search_test any = { .column = 1 };
	struct recorder recorder;
	size_t let_through = 0;

	(void)state;
	heading.count = 2;
	columns[0] = (struct heading_column){ "address", .type = TYPE_IP };
	columns[1] = (struct heading_column){ "bytes", TYPE_INT, UNIT_BYTES, .role = ROLE_GAUGE };
	recorder_start(&recorder, heading.count, &budget);
	recorder.sink.begin(&recorder.sink, &(struct tick){ .end = 1 }, &error);
	for (uint64_t i = 0; i < 1000; i++)
		recorder.sink.row(&recorder.sink, (struct value[]){ value_from(TYPE_IP, i), value_from(TYPE_INT, i) },
				  GRADE(QUALITY_EXACT), &error);
	recorder.sink.end(&recorder.sink, &error);
	add_member(&recorder);
	pack();
	for (uint64_t i = 500; i < 1500; i++) {
		struct search_test one = { 0, value_from(TYPE_IP, i), value_from(TYPE_IP, i) };

		assert_true(i >= 1000 || needs_body(one, any));
		assert_false(needs_body(one, (struct search_test){ 1, .low = value_from(TYPE_INT, 1000) }));
		let_through += i >= 1000 && needs_body(one, any);
	}
	assert_in_range(let_through, 0, 25);
	release();
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_round_trip), cmocka_unit_test(test_searches),
					    cmocka_unit_test(test_summaries_rule_out_blocks) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
