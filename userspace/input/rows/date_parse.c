#include "userspace/input/rows/date_parse.h"

#include <ctype.h>
#include <string.h>

#include "cql/types/arena.h"
#include "cql/types/text_cursor.h"
#include "cql/types/time_parse.h"

struct date {
	int year, month, day;
	bool either_order; /* the day and the month may be the other way round */
};

/* Takes one of these punctuation marks, and returns it; or 0. */
static int take_mark(struct text_cursor *cursor, const char *marks)
{
	int mark = cursor_peek(cursor);

#pragma GCC unroll 8
	for (size_t i = 0; i < strlen(marks); i++)
		if (marks[i] == mark)
			return *cursor->at++;
	return 0;
}

static void skip_blanks(struct text_cursor *cursor)
{
	while (cursor_peek(cursor) == ' ')
		cursor->at++;
}

/* One of the names, or three or more of its first letters. Returns its place from 1, or 0. */
static int take_name(struct text_cursor *cursor, const char *const *names, size_t count)
{
	struct text_cursor after = *cursor;

	while ((cursor_peek(&after) | ' ') >= 'a' && (cursor_peek(&after) | ' ') <= 'z')
		after.at++;

	size_t length = after.at - cursor->at;

	for (size_t i = 0; i < count && length >= 3; i++)
		if ((cursor->at[0] | ' ') == names[i][0] && (cursor->at[1] | ' ') == names[i][1] &&
		    !strncasecmp(names[i], cursor->at, length)) {
			*cursor = after;
			return (int)i + 1;
		}
	return 0;
}

static int take_month(struct text_cursor *cursor)
{
	static const char *const months[] = { "january", "february", "march",     "april",   "may",      "june",
					      "july",    "august",   "september", "october", "november", "december" };

	return take_name(cursor, months, LENGTH(months));
}

static void skip_weekday(struct text_cursor *cursor)
{
	static const char *const days[] = {
		"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
	};

	if (take_name(cursor, days, LENGTH(days))) {
		take_mark(cursor, ",");
		skip_blanks(cursor);
	}
}

/* After "Jan": " 31, 2024" */
static bool take_day_and_year(struct text_cursor *cursor, struct date *date)
{
	skip_blanks(cursor);
	cursor_take_number(cursor, 2, &date->day);
	if (!take_mark(cursor, ", "))
		return false;
	skip_blanks(cursor);
	return cursor_take_number(cursor, 4, &date->year) == 4;
}

static bool take_date(struct text_cursor *cursor, struct date *date)
{
	int first, second;

	skip_weekday(cursor);
	*date = (struct date){ .month = take_month(cursor) };
	if (date->month)
		return take_day_and_year(cursor, date);

	int digits = cursor_take_number(cursor, 4, &first), mark = take_mark(cursor, "-/. ");
	int named = take_month(cursor);

	second = named;
	if (!digits || !mark || (!named && (mark == ' ' || !cursor_take_number(cursor, 2, &second))) ||
	    take_mark(cursor, "-/. ") != mark)
		return false;
	if (digits == 4) {
		*date = (struct date){ .year = first, .month = second, .day = 0 };
		return cursor_take_number(cursor, 2, &date->day);
	}
	*date = (struct date){ .month = second, .day = first, .either_order = !named && mark != '.' };
	return cursor_take_number(cursor, 4, &date->year) == 4;
}

/* Since the epoch. timegm would take a lock and be most of the cost of a row. */
static bool count_days(struct date date, int64_t *days)
{
	static const int before[] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365 };
	enum { DAYS_BEFORE_1970 = 719162 };
	bool leap = date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
	int64_t years = date.year - 1;

	if (date.month < 1 || date.month > 12 || date.day < 1 ||
	    date.day > before[date.month] - before[date.month - 1] + (leap && date.month == 2))
		return false;
	*days = years * 365 + years / 4 - years / 100 + years / 400 + before[date.month - 1] +
		(leap && date.month > 2) + date.day - 1 - DAYS_BEFORE_1970;
	return true;
}

/* The digits after a second's decimal mark, in ns. */
static int64_t take_fraction(struct text_cursor *cursor)
{
	static const int units[] = { 0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1 };
	int fraction, count = cursor_take_number(cursor, LENGTH(units) - 1, &fraction);

	while (cursor_is_at_digit(cursor))
		cursor->at++;
	return (int64_t)fraction * units[count];
}

/* H:MM[:SS[.fraction]] [AM|PM], in ns since midnight. */
static bool take_clock(struct text_cursor *cursor, int64_t *clock)
{
	int hour, minute, second = 0;

	if (!cursor_take_number(cursor, 2, &hour) || !take_mark(cursor, ":") ||
	    cursor_take_number(cursor, 2, &minute) != 2)
		return false;
	if (take_mark(cursor, ":")) {
		if (cursor_take_number(cursor, 2, &second) != 2)
			return false;
		if (take_mark(cursor, ".,"))
			*clock = take_fraction(cursor);
	}
	skip_blanks(cursor);

	bool morning = cursor_take(cursor, "AM");

	if (morning || cursor_take(cursor, "PM")) {
		if (hour < 1 || hour > 12)
			return false;
		hour = hour % 12 + (morning ? 0 : 12);
	}
	*clock += ((hour * 60 + minute) * 60 + second) * SECOND;
	return hour < 24 && minute < 60 && second <= 60;
}

/* Z, UTC or GMT; or a sign and HH[[:]MM]; or nothing, which leaves `offset` alone. In ns east of UTC. */
static bool take_zone(struct text_cursor *cursor, int64_t *offset)
{
	int hours, minutes = 0;

	skip_blanks(cursor);
	if (cursor->at < cursor->end)
		*offset = 0;
	if (take_mark(cursor, "Zz") || cursor_take(cursor, "UTC") || cursor_take(cursor, "GMT"))
		skip_blanks(cursor);

	int sign = take_mark(cursor, "+-");

	if (!sign)
		return true;
	if (cursor_take_number(cursor, 2, &hours) != 2 ||
	    ((take_mark(cursor, ":") || cursor_peek(cursor)) && cursor_take_number(cursor, 2, &minutes) != 2))
		return false;
	*offset = (sign == '-' ? -60 : 60) * SECOND * (hours * 60 + minutes);
	return hours < 24 && minutes < 60;
}

#define LOCAL_ZONE INT64_MIN

static bool find_moment(struct date date, int64_t clock, int64_t offset, int64_t *moment)
{
	int64_t days;

	if (!count_days(date, &days))
		return false;
	if (offset == LOCAL_ZONE)
		offset = time_local_offset(days * 86400 + clock / SECOND) * SECOND;
	return !__builtin_add_overflow((__int128)(days * 86400) * SECOND, clock - offset, moment);
}

/* `offset` serves a date that has no zone. As one function, it keeps the cursor in registers. */
__attribute__((flatten)) static bool read_stamp(const char *text, size_t length, int64_t offset,
						struct date_readings *readings)
{
	struct text_cursor cursor = { .at = text, .end = text + length };
	int64_t clock = 0, moment = 0;
	struct date date;

	if (length < sizeof "1/1/2024" - 1 || !take_date(&cursor, &date))
		return false;
	if (take_mark(&cursor, "Tt :,")) {
		skip_blanks(&cursor);
		if (!take_clock(&cursor, &clock) || !take_zone(&cursor, &offset))
			return false;
	}
	if (cursor.at != cursor.end)
		return false;

	bool valid = find_moment(date, clock, offset, &moment);

	*readings = (struct date_readings){ .valid = { valid, valid }, .moments = { moment, moment } };
	if (date.either_order)
		readings->valid[DATE_MONTH_FIRST] =
			find_moment((struct date){ .year = date.year, .month = date.day, .day = date.month }, clock,
				    offset, &readings->moments[DATE_MONTH_FIRST]);
	return valid || readings->valid[DATE_MONTH_FIRST];
}

bool date_parse_local(const char *text, size_t length, struct date_readings *readings)
{
	return read_stamp(text, length, LOCAL_ZONE, readings);
}

bool date_parse(const char *text, size_t length, enum date_order order, int64_t *moment)
{
	struct date_readings readings;

	if (!read_stamp(text, length, 0, &readings) || !readings.valid[order])
		return false;
	*moment = readings.moments[order];
	return true;
}
