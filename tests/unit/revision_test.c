/* A running total that version 0.1.0 counted under another meaning of its query must not pass for exact. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cql/exec/pipeline.h"

#define START (1800000000 * SECOND)
#define REVISED "SELECT COUNT(*) FROM s WHERE ts > '20200101'" /* which was seconds since 1970 */

enum { STRING_LIMIT = 32 };

struct rig {
	struct sink sink;
	struct keeper keeper;
	struct notices notices;
	int64_t count;
	enum quality quality;
	size_t string_count;
	struct string {
		int64_t piece;
		size_t size;
		uint8_t bytes[1024];
	} strings[STRING_LIMIT];
};

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct rig *rig = CONTAINER_OF(sink, struct rig, sink);

	(void)error;
	rig->count = values[0].integer;
	rig->quality = grade.quality;
	return true;
}

static bool append(struct keeper *keeper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	struct rig *rig = CONTAINER_OF(keeper, struct rig, keeper);

	(void)error;
	assert_true(rig->string_count < STRING_LIMIT && size <= sizeof rig->strings->bytes);
	rig->strings[rig->string_count] = (struct string){ .piece = piece, .size = size };
	memcpy(rig->strings[rig->string_count++].bytes, bytes, size);
	return true;
}

static bool drop(struct keeper *keeper, int64_t piece, struct error *error)
{
	struct rig *rig = CONTAINER_OF(keeper, struct rig, keeper);
	size_t kept = 0;

	(void)error;
	for (size_t i = 0; i < rig->string_count; i++)
		if (rig->strings[i].piece != piece)
			rig->strings[kept++] = rig->strings[i];
	rig->string_count = kept;
	return true;
}

static void ignore(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static int by_piece(const void *a, const void *b)
{
	const struct string *first = a, *second = b;

	return (first->piece > second->piece) - (first->piece < second->piece);
}

/* One life of a daemon: it takes up the saved state, counts one row in that second, and saves. */
static void live(struct rig *rig, int second, bool released)
{
	struct budget budget = { .limit = 1 << 20 };
	struct error error;
	struct plan_options options = { .live = true, .standing = true, .catalog = "CREATE STREAM s (ts TIME)" };
	struct plan *plan = plan_compile(REVISED, strlen(REVISED), options, &error);
	struct value row = value_integer(TYPE_TIME, START);

	assert_true(plan->revised);
	plan->revised = !released;

	struct pipeline *pipeline = pipeline_open(
		plan,
		&(struct upper_options){
			.budget = &budget, .sink = &rig->sink, .notices = &rig->notices, .keeper = &rig->keeper },
		&error);

	qsort(rig->strings, rig->string_count, sizeof *rig->strings, by_piece);
	for (const struct string *string = rig->strings; string < rig->strings + rig->string_count; string++)
		assert_true(pipeline_restore(pipeline, string->piece, string->bytes, string->size, &error));
	if (second)
		assert_true(pipeline_restored(pipeline, &error));
	else
		pipeline_set_start(pipeline, START);
	assert_true(pipeline_feed(pipeline, 0, START + second * SECOND, &row, &error) &&
		    pipeline_advance(pipeline, START + (second + 1) * SECOND, &error) &&
		    pipeline_save(pipeline, &error));
	pipeline_close(pipeline);
	plan_free(plan);
}

static void carry_on(bool released, enum quality quality)
{
	struct rig rig = { .sink = { .begin = sink_skip_begin, .row = take_row, .end = sink_skip_end },
			   .keeper = { .append = append, .drop = drop },
			   .notices.say = ignore };

	live(&rig, 0, released);
	for (int second = 1; second <= 2; second++) {
		live(&rig, second, false);
		assert_int_equal(rig.count, second + 1);
		assert_int_equal(rig.quality, quality);
	}
}

static void a_total_of_the_earlier_meaning_stays_partial(void **state)
{
	(void)state;
	carry_on(true, QUALITY_PARTIAL);
}

static void a_total_of_this_version_stays_exact(void **state)
{
	(void)state;
	carry_on(false, QUALITY_EXACT);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_total_of_the_earlier_meaning_stays_partial),
					    cmocka_unit_test(a_total_of_this_version_stays_exact) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
