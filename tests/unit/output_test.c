/* The three formats, driven through the sink as the engine drives them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cql/types/time_parse.h"
#include "userspace/output/human_values.h"
#include "userspace/output/output.h"

#define NOON (INT64_C(1709982000) * SECOND) /* 2024-03-09 12:00 in Central Europe */
#define INT(number) value_integer(TYPE_INT, number)
#define TEXT(literal) value_text(literal, sizeof(literal) - 1)
#define NOTHING value_integer(TYPE_NULL, 0)

static const struct heading_column name_and_count[] = { { "name", TYPE_TEXT, .unit = UNIT_NONE },
							{ "n", TYPE_INT, .unit = UNIT_COUNT } };

struct run {
	FILE *file;
	char *text;
	size_t size;
	struct sink *sink;
	struct error error;
};

static void start(struct run *run, const char *format, const struct heading *heading)
{
	run->file = open_memstream(&run->text, &run->size);
	run->sink = output_open(output_format_named(format, &run->error), run->file, heading, &run->error);
	assert_non_null(run->sink);
}

/* One answer of two-column rows. */
static void answer(struct run *run, struct tick tick, const struct value *values, size_t rows)
{
	assert_true(run->sink->begin(run->sink, &tick, &run->error));
	for (size_t i = 0; i < rows; i++)
		assert_true(run->sink->row(run->sink, values + 2 * i, GRADE(tick.quality), &run->error));
	assert_true(run->sink->end(run->sink, &run->error));
}

static void expect(struct run *run, bool answered, const char *text)
{
	assert_true(output_close(run->sink, answered, &run->error));
	fclose(run->file);
	assert_string_equal(run->text, text);
	free(run->text);
}

static struct tick second(int64_t number, enum quality quality)
{
	return (struct tick){ .start = NOON + number * SECOND,
			      .end = NOON + (number + 1) * SECOND,
			      .quality = quality };
}

static void expect_awkward_text(const char *format, const char *text)
{
	const struct value rows[] = {
		NOTHING,
		NOTHING,
		TEXT(""),
		INT(-1),
		TEXT("a,\"b\"\n"),
		INT(2),
		TEXT(" =1+1"),
		INT(3),
		TEXT("漢é"),
		INT(4),
		TEXT("\033[2J\0\xff\xc2\x9b"),
		INT(50),
	};
	struct heading heading = { .columns = name_and_count, .count = 2 };
	struct run run;

	start(&run, format, &heading);
	answer(&run, (struct tick){ .provisional = true }, rows, 6);
	answer(&run, (struct tick){ 0 }, rows, 6);
	expect(&run, true, text);
}

static void text_stays_text(void **state)
{
	(void)state;
	expect_awkward_text("csv", "name,n\n"
				   ",\n"
				   "\"\",-1\n"
				   "\"a,\"\"b\"\"\n\",2\n"
				   "\"' =1+1\",3\n"
				   "\"漢é\",4\n"
				   "\"\\x1b[2J\\x00\\xff\\u009b\",50\n");
	expect_awkward_text("json", "{\"name\":null,\"n\":null}\n"
				    "{\"name\":\"\",\"n\":-1}\n"
				    "{\"name\":\"a,\\\"b\\\"\\u000a\",\"n\":2}\n"
				    "{\"name\":\" =1+1\",\"n\":3}\n"
				    "{\"name\":\"漢é\",\"n\":4}\n"
				    "{\"name\":\"\\u001b[2J\\u0000\\ufffd\\u009b\",\"n\":50}\n");
	expect_awkward_text("table", "name                      n\n"
				     "NULL                   NULL\n"
				     "                         -1\n"
				     "a,\"b\"\\x0a                 2\n"
				     " =1+1                     3\n"
				     "漢é                       4\n"
				     "\\x1b[2J\\x00\\xff\\u009b    50\n");
}

static void expect_graded_windows(const char *format, const char *text)
{
	struct heading heading = { .columns = name_and_count, .count = 2, .windowed = true, .graded = true };
	struct run run;

	start(&run, format, &heading);
	answer(&run, second(0, QUALITY_SHORT), (struct value[]){ TEXT("a"), INT(10) }, 1);
	answer(&run, second(1, QUALITY_EXACT), NULL, 0);
	answer(&run, second(2, QUALITY_PARTIAL), (struct value[]){ TEXT("b"), INT(2) }, 1);
	expect(&run, true, text);
}

static void windows_lead_and_quality_follows(void **state)
{
	(void)state;
	expect_graded_windows("csv", "window_start,window_end,name,n,quality,error\n"
				     "2024-03-09T11:00:00Z,2024-03-09T11:00:01Z,a,10,short,0\n"
				     "2024-03-09T11:00:02Z,2024-03-09T11:00:03Z,b,2,partial,\n");
	expect_graded_windows("json",
			      "{\"window_start\":\"2024-03-09T11:00:00Z\",\"window_end\":\"2024-03-09T11:00:01Z\","
			      "\"name\":\"a\",\"n\":10,\"quality\":\"short\",\"error\":0}\n"
			      "{\"window_start\":\"2024-03-09T11:00:02Z\",\"window_end\":\"2024-03-09T11:00:03Z\","
			      "\"name\":\"b\",\"n\":2,\"quality\":\"partial\",\"error\":null}\n");
	expect_graded_windows("table", "2024-03-09 CET\n"
				       "window_start  window_end  name   n\n"
				       "12:00:00      12:00:01    a     10  (short)\n"
				       "12:00:02      12:00:03    b      2  (partial)\n");
}

static void a_window_with_no_start_has_null(void **state)
{
	static const char *const cases[][2] = {
		{ "csv", "window_start,window_end,name,n\n,1970-01-01T00:00:05Z,,\n" },
		{ "json",
		  "{\"window_start\":null,\"window_end\":\"1970-01-01T00:00:05Z\",\"name\":null,\"n\":null}\n" },
		{ "table",
		  "1970-01-01 CET\nwindow_start  window_end  name     n\nNULL          01:00:05    NULL  NULL\n" },
	};
	const struct heading heading = { name_and_count, .count = 2, .windowed = true };
	struct run run;

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		start(&run, cases[i][0], &heading);
		answer(&run, (struct tick){ TICK_NO_START, .end = 5 * SECOND }, (struct value[2]){ 0 }, 1);
		expect(&run, true, cases[i][1]);
	}
}

static void larger_windows_and_new_days_get_a_header(void **state)
{
	const struct value rows[] = { TEXT("a"), INT(1), TEXT("b"), INT(2) };
	struct heading heading = { .columns = name_and_count, .count = 2, .windowed = true };
	struct run run;

	(void)state;
	start(&run, "table", &heading);
	answer(&run, second(0, QUALITY_EXACT), rows, 2);
	answer(&run, second(12 * 3600 - 1, QUALITY_EXACT), rows, 1);
	answer(&run, second(12 * 3600, QUALITY_EXACT), rows, 1);
	expect(&run, true,
	       "2024-03-09 CET\n"
	       "window_start  window_end  name  n\n"
	       "12:00:00      12:00:01    a     1\n"
	       "12:00:00      12:00:01    b     2\n"
	       "\n"
	       "window_start  window_end   name  n\n"
	       "23:59:59      00:00:00+1d  a     1\n"
	       "\n"
	       "2024-03-10 CET\n"
	       "window_start  window_end   name  n\n"
	       "00:00:00      00:00:01     a     1\n");
}

static void streamed_rows_share_a_header_and_widths(void **state)
{
	struct heading heading = { .columns = name_and_count, .count = 2, .streamed = true };
	struct run run;

	(void)state;
	start(&run, "table", &heading);
	answer(&run, (struct tick){ 0 }, (struct value[]){ TEXT("lo"), INT(2) }, 1);
	answer(&run, (struct tick){ 0 }, (struct value[]){ TEXT("enp0s31f6"), INT(1) }, 1);
	assert_true(output_flush(run.sink, &run.error));
	assert_true(run.size > 0);
	answer(&run, (struct tick){ 0 }, (struct value[]){ TEXT("lo"), INT(65535) }, 1);
	expect(&run, true,
	       "name           n\n"
	       "lo             2\n"
	       "enp0s31f6      1\n"
	       "lo         65535\n");
}

static void a_long_table_is_printed_before_it_ends(void **state)
{
	enum { ROWS = 10000 };
	struct heading heading = { .columns = name_and_count, .count = 2 };
	const char *line = "a     7\n";
	struct run run;

	(void)state;
	start(&run, "table", &heading);
	assert_true(run.sink->begin(run.sink, &(struct tick){ 0 }, &run.error));
	for (int i = 0; i < ROWS; i++)
		assert_true(run.sink->row(run.sink, (struct value[]){ TEXT("a"), INT(7) }, GRADE(QUALITY_EXACT),
					  &run.error));
	assert_true(output_flush(run.sink, &run.error));
	assert_true(run.size > ROWS / 2 * strlen(line));
	assert_true(run.sink->end(run.sink, &run.error));
	assert_true(output_close(run.sink, true, &run.error));
	fclose(run.file);
	assert_int_equal(run.size, (1 + ROWS) * strlen(line));
	free(run.text);
}

static void no_rows_give_a_header_only_when_answered(void **state)
{
	const char *const cases[][2] = { { "table", "name  n\n" }, { "csv", "name,n\n" }, { "json", "" } };
	struct heading heading = { .columns = name_and_count, .count = 2 };
	struct run run;

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		start(&run, cases[i][0], &heading);
		expect(&run, true, cases[i][1]);
		start(&run, cases[i][0], &heading);
		expect(&run, false, "");
	}
}

static void json_keys_are_distinct(void **state)
{
	const struct heading_column columns[] = { { .name = "n" }, { .name = "n" }, { .name = "n_2" } };
	struct heading heading = { .columns = columns, .count = 3 };
	struct run run;

	(void)state;
	start(&run, "json", &heading);
	answer(&run, (struct tick){ 0 }, (struct value[]){ INT(1), value_real(2.5), value_integer(TYPE_BOOL, 1) }, 1);
	expect(&run, true, "{\"n\":1,\"n_2_2\":2.5,\"n_2\":true}\n");
}

static void a_full_disk_is_reported_once(void **state)
{
	const char *const formats[] = { "table", "csv", "json" };
	struct heading heading = { .columns = name_and_count, .count = 2 };

	(void)state;
	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
		struct run run = { .file = fopen("/dev/full", "w") };

		run.sink = output_open(output_format_named(formats[i], &run.error), run.file, &heading, &run.error);
		answer(&run, (struct tick){ 0 }, (struct value[]){ TEXT("a"), INT(1) }, 1);
		assert_false(output_flush(run.sink, &run.error));
		assert_string_equal(run.error.message, "cannot write the answer: No space left on device");
		assert_true(output_close(run.sink, true, &run.error));
		fclose(run.file);
	}
}

static void cells_have_units_and_names(void **state)
{
	const struct {
		struct value value;
		enum unit unit;
		const char *text;
	} cases[] = {
		{ INT(65535), UNIT_BYTES, "65535 B" },
		{ INT(3 << 19), UNIT_BYTES, "1.50 MiB" },
		{ INT((1 << 20) - 1), UNIT_BYTES, "1.00 MiB" },
		{ INT(INT64_MIN), UNIT_BYTES, "-8.00 EiB" },
		{ value_real(523.44), UNIT_BYTES, "523.4 B" },
		{ value_real(12345678), UNIT_BITS_PER_SECOND, "12.35 Mbit/s" },
		{ value_real(1e300), UNIT_BITS_PER_SECOND, "1e+282 Ebit/s" },
		{ value_real(0.00125), UNIT_PER_SECOND, "0.00125/s" },
		{ value_real(1500), UNIT_PER_SECOND, "1500.0/s" },
		{ value_real(0.000001001), UNIT_SECONDS, "0.000001001 s" },
		{ value_real(191.0 / 3), UNIT_NONE, "63.666667" },
		{ INT(INT64_MAX), UNIT_COUNT, "9223372036854775807" },
		{ INT(6), UNIT_PROTOCOL, "tcp" },
		{ INT(200), UNIT_PROTOCOL, "200" },
		{ INT(0x806), UNIT_ETHER_TYPE, "0x0806" },
		{ INT(0x12), UNIT_TCP_FLAGS, "SA" },
		{ INT(0), UNIT_TCP_FLAGS, "none" },
		{ INT(0x802), UNIT_TCP_FLAGS, "0x802" },
		{ value_integer(TYPE_TIME, NOON + 1), UNIT_NONE, "2024-03-09 12:00:00.000000001" },
		{ value_integer(TYPE_TIME, -MILLISECOND), UNIT_NONE, "1970-01-01 00:59:59.999000" },
	};
	char text[HUMAN_TEXT_SIZE];

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		human_format(&cases[i].value, cases[i].unit, text);
		assert_string_equal(text, cases[i].text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(windows_lead_and_quality_follows),
		cmocka_unit_test(a_window_with_no_start_has_null),
		cmocka_unit_test(larger_windows_and_new_days_get_a_header),
		cmocka_unit_test(streamed_rows_share_a_header_and_widths),
		cmocka_unit_test(a_long_table_is_printed_before_it_ends),
		cmocka_unit_test(no_rows_give_a_header_only_when_answered),
		cmocka_unit_test(json_keys_are_distinct),
		cmocka_unit_test(a_full_disk_is_reported_once),
		cmocka_unit_test(cells_have_units_and_names),
	};

	setlocale(LC_CTYPE, "C.UTF-8");
	setenv("TZ", "CET-1", true);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
