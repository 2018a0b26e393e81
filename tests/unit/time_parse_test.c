/* Times and durations, against libc's calendar. */
#include "cql/types/time_parse.h"

#include "cql/types/arena.h"
#include "cql/types/value.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Five hours behind UTC in winter and four in summer. As a rule, it needs no zone files. */
#define ZONE "EST5EDT,M3.2.0,M11.1.0"

static int64_t utc(const char *text)
{
	struct tm fields = { 0 };

	assert_non_null(strptime(text, "%F %T", &fields));
	return timegm(&fields) * SECOND;
}

static int64_t time_at(const char *text, int64_t now)
{
	int64_t moment;

	setenv("TZ", ZONE, 1);
	if (!time_parse(text, strlen(text), now, &moment))
		fail_msg("'%s' was not read", text);
	return moment;
}

static int64_t duration_of(const char *text)
{
	int64_t duration;

	if (!duration_parse(text, strlen(text), &duration))
		fail_msg("'%s' was not read", text);
	return duration;
}

static void dates_take_their_zone_or_the_local_one(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "2024-02-29T12:34:56Z", "2024-02-29 12:34:56" },
		{ " 2024-02-29t12:34z ", "2024-02-29 12:34:00" },
		{ "2024-02-29 12:34:56 UTC", "2024-02-29 12:34:56" },
		{ "2024-01-01T00:00:00+05:30", "2023-12-31 18:30:00" },
		{ "2024-01-01 00:00:00 -0800", "2024-01-01 08:00:00" },
		{ "2024-01-01 00:00+02", "2023-12-31 22:00:00" },
		{ "2024-01-15", "2024-01-15 05:00:00" },
		{ "2024-07-15 3:10", "2024-07-15 07:10:00" },
		{ "2016-12-31T23:59:60Z", "2017-01-01 00:00:00" },
		{ "86400", "1970-01-02 00:00:00" },
		{ "-1", "1969-12-31 23:59:59" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_int_equal(time_at(cases[i][0], 0), utc(cases[i][1]));
	assert_int_equal(time_at("1970-01-01T00:00:01.1234567899Z", 0), 1123456789);
	assert_int_equal(time_at("1700000000.000000001", 0), 1700000000000000001);
}

/* It is 08:00 on the day that the clocks went forward, so a day ago is not 24 hours ago. */
static void relative_times_count_from_now(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "NOW", "2024-03-10 12:00:00" },         { "-2h", "2024-03-10 10:00:00" },
		{ "+5m", "2024-03-10 12:05:00" },         { "1 day 2 hours ago", "2024-03-09 10:00:00" },
		{ "03:10", "2024-03-10 07:10:00" },       { "08:00", "2024-03-10 12:00:00" },
		{ "08:00:01", "2024-03-09 13:00:01" },    { "today", "2024-03-10 05:00:00" },
		{ "today 23:00", "2024-03-11 03:00:00" }, { "yesterday 3:10", "2024-03-09 08:10:00" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_int_equal(time_at(cases[i][0], utc("2024-03-10 12:00:00")), utc(cases[i][1]));
}

static void printed_times_read_back(void **state)
{
	(void)state;
	for (int i = 0; i < 20000; i++) {
		uint64_t bits = (uint64_t)mrand48() << 32 | (uint32_t)mrand48();
		struct value value = value_integer(TYPE_TIME, i == 0 ? INT64_MIN : i == 1 ? INT64_MAX : (int64_t)bits);
		char text[VALUE_TEXT_SIZE];

		value_format(&value, text);
		assert_int_equal(time_at(text, 0), value.integer);
	}
}

static void impossible_times_are_refused(void **state)
{
	(void)state;

	static const char *const texts[] = {
		"",
		"ago",
		"nowish",
		"2h",
		"-2h ago",
		"todayish",
		"24:00",
		"3:60",
		"3:1",
		"2023-02-29",
		"2024-04-31",
		"2024-00-10",
		"2024-01-00",
		"2024-13-01",
		"2024-1-1",
		"2024-01-01T",
		"2024-01-01T00:00:00.",
		"2024-01-01T00:00+24",
		"2024-01-01T00:00Zx",
		"2262-04-11T23:47:16.854775808Z",
		"1600-01-01",
		"9223372037",
		"+290000w",
	};
	int64_t moment;

	for (size_t i = 0; i < LENGTH(texts); i++)
		if (time_parse(texts[i], strlen(texts[i]), 0, &moment))
			fail_msg("'%s' was read", texts[i]);
	assert_false(time_parse("+1s", 3, INT64_MAX, &moment));
}

static void durations_are_exact(void **state)
{
	(void)state;
	assert_int_equal(duration_of("10ms"), 10000000);
	assert_int_equal(duration_of("5µs"), 5000);
	assert_int_equal(duration_of("0.3"), 300000000);
	assert_int_equal(duration_of(".1h"), 360 * SECOND);
	assert_int_equal(duration_of("1h30m"), 5400 * SECOND);
	assert_int_equal(duration_of(" 1 Week 30 SECONDS "), 604830 * SECOND);
	assert_int_equal(duration_of("1.5000000000000000000000000s"), 1500000000);
	assert_int_equal(duration_of("9223372036.854775807s"), INT64_MAX);
}

static void malformed_durations_are_refused(void **state)
{
	(void)state;

	static const char *const texts[] = {
		"",
		".",
		"s",
		"-1s",
		"1x",
		"1h30",
		"1e3s",
		"0.5ns",
		"1.2.3s",
		"1 2s",
		"9223372036.854775808s",
		"99999999999999999999ns",
		"15000w 15000w",
		"0.0000000000000000000001s",
	};
	int64_t duration;

	for (size_t i = 0; i < LENGTH(texts); i++)
		if (duration_parse(texts[i], strlen(texts[i]), &duration))
			fail_msg("'%s' was read", texts[i]);
}

static void durations_print_in_their_largest_unit(void **state)
{
	(void)state;

	static const char *const texts[] = { "0s", "1ns", "1500us", "10ms", "90s",
					     "2m", "25h", "3d",     "2w",   "9223372036854775807ns" };
	char text[DURATION_TEXT_SIZE];

	for (size_t i = 0; i < LENGTH(texts); i++)
		assert_string_equal(duration_format(duration_of(texts[i]), text), texts[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dates_take_their_zone_or_the_local_one),
		cmocka_unit_test(relative_times_count_from_now),
		cmocka_unit_test(printed_times_read_back),
		cmocka_unit_test(impossible_times_are_refused),
		cmocka_unit_test(durations_are_exact),
		cmocka_unit_test(malformed_durations_are_refused),
		cmocka_unit_test(durations_print_in_their_largest_unit),
	};

	srand48(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
