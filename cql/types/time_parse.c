#include "cql/types/time_parse.h"

#include "cql/types/arena.h"
#include "cql/types/text_cursor.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Longest first. The first name is the one printed. */
static const struct {
	int64_t length;
	const char *names[7];
} units[] = {
	{ .length = 7 * DAY, .names = { "w", "week", "weeks" } },
	{ .length = DAY, .names = { "d", "day", "days" } },
	{ .length = HOUR, .names = { "h", "hr", "hrs", "hour", "hours" } },
	{ .length = MINUTE, .names = { "m", "min", "mins", "minute", "minutes" } },
	{ .length = SECOND, .names = { "s", "sec", "secs", "second", "seconds" } },
	{ .length = MILLISECOND, .names = { "ms", "msec", "millisecond", "milliseconds" } },
	{ .length = MICROSECOND, .names = { "us", "µs", "μs", "usec", "microsecond", "microseconds" } },
	{ .length = 1, .names = { "ns", "nsec", "nanosecond", "nanoseconds" } },
};

static bool finished(const struct text_cursor *cursor)
{
	return cursor->at == cursor->end;
}

static void skip_blanks(struct text_cursor *cursor)
{
	while (isspace(cursor_peek(cursor)))
		cursor->at++;
}

static struct text_cursor trimmed(const char *text, size_t length)
{
	struct text_cursor cursor = { .at = text, .end = text + length };

	skip_blanks(&cursor);
	while (!finished(&cursor) && isspace((unsigned char)cursor.end[-1]))
		cursor.end--;
	return cursor;
}

static bool take_field(struct text_cursor *cursor, int least_digits, int most_digits, int greatest, int *field)
{
	return cursor_take_number(cursor, most_digits, field) >= least_digits && *field <= greatest;
}

int64_t duration_unit(const char *name, size_t length)
{
	for (size_t i = 0; i < LENGTH(units); i++)
		for (const char *const *known = units[i].names; *known; known++)
			if (strlen(*known) == length && !strncasecmp(*known, name, length))
				return units[i].length;
	return 0;
}

bool duration_is_ambiguous(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] == 'M' && !(i && isalpha((unsigned char)text[i - 1])) &&
		    !(i + 1 < length && isalpha((unsigned char)text[i + 1])))
			return true;
	return false;
}

const char *duration_hint(const char *text)
{
	return duration_is_ambiguous(text, strlen(text)) ? "; " DURATION_AMBIGUITY : "";
}

/* whole + numerator / denominator */
struct amount {
	int64_t whole, numerator, denominator;
};

static bool take_amount(struct text_cursor *cursor, struct amount *amount)
{
	bool has_digits = isdigit(cursor_peek(cursor));

	*amount = (struct amount){ .denominator = 1 };
	while (isdigit(cursor_peek(cursor)))
		if (__builtin_mul_overflow(amount->whole, 10, &amount->whole) ||
		    __builtin_add_overflow(amount->whole, *cursor->at++ - '0', &amount->whole))
			return false;
	if (!cursor_take(cursor, "."))
		return has_digits;
	for (; isdigit(cursor_peek(cursor)); cursor->at++) {
		has_digits = true;
		if (amount->denominator <= INT64_MAX / 10) {
			amount->numerator = amount->numerator * 10 + (*cursor->at - '0');
			amount->denominator *= 10;
		} else if (*cursor->at != '0') {
			return false;
		}
	}
	return has_digits;
}

/* False unless it comes to a whole number of nanoseconds that fits. */
static bool add_amount(int64_t *total, const struct amount *amount, int64_t unit)
{
	__int128 fraction = (__int128)amount->numerator * unit;

	return fraction % amount->denominator == 0 &&
	       !__builtin_add_overflow(*total, (__int128)amount->whole * unit + fraction / amount->denominator, total);
}

static bool read_seconds(struct text_cursor cursor, int64_t *duration)
{
	struct amount amount;

	*duration = 0;
	return take_amount(&cursor, &amount) && finished(&cursor) && add_amount(duration, &amount, SECOND);
}

/* One or more amounts, each with its unit. */
static bool read_amounts(struct text_cursor cursor, int64_t *duration)
{
	*duration = 0;
	if (duration_is_ambiguous(cursor.at, (size_t)(cursor.end - cursor.at)))
		return false;
	do {
		struct amount amount;

		skip_blanks(&cursor);
		if (!take_amount(&cursor, &amount))
			return false;
		skip_blanks(&cursor);

		const char *name = cursor.at;

		while (isalpha(cursor_peek(&cursor)) || cursor_peek(&cursor) >= 0x80)
			cursor.at++;

		int64_t unit = duration_unit(name, (size_t)(cursor.at - name));

		if (!unit || !add_amount(duration, &amount, unit))
			return false;
		skip_blanks(&cursor);
	} while (!finished(&cursor));
	return true;
}

bool duration_parse(const char *text, size_t length, int64_t *duration)
{
	struct text_cursor cursor = trimmed(text, length);
	int64_t read;

	if (!read_seconds(cursor, &read) && !read_amounts(cursor, &read))
		return false;
	*duration = read;
	return true;
}

bool duration_parse_with_unit(const char *text, size_t length, int64_t *duration)
{
	return read_amounts(trimmed(text, length), duration);
}

const char *duration_format(int64_t duration, char text[DURATION_TEXT_SIZE])
{
	size_t i = 0;

	while (duration ? duration % units[i].length != 0 : units[i].length != SECOND)
		i++;
	snprintf(text, DURATION_TEXT_SIZE, "%" PRId64 "%s", duration / units[i].length, units[i].names[0]);
	return text;
}

/* A date and a time of day, with an optional zone. */
struct civil {
	struct tm fields;
	int64_t fraction; /* ns */
	bool zoned;
	int offset; /* seconds east of UTC */
};

/* YYYY-MM-DD, with `mark` between its parts. */
static bool take_date(struct text_cursor *cursor, const char *mark, struct civil *civil)
{
	int year, month, day;

	if (!take_field(cursor, 4, 4, 9999, &year) || !cursor_take(cursor, mark) ||
	    !take_field(cursor, 2, 2, 12, &month) || !cursor_take(cursor, mark) || !take_field(cursor, 2, 2, 31, &day))
		return false;
	civil->fields = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	/* timegm moves a day that does not exist into another month, which is how one is detected. */
	timegm(&civil->fields);
	return civil->fields.tm_mon == month - 1;
}

/* H:MM[:SS[.fraction]]; digits past the nanosecond are dropped. `mark` stands for the colons. */
static bool take_clock(struct text_cursor *cursor, const char *mark, struct civil *civil)
{
	struct tm *fields = &civil->fields;

	if (!take_field(cursor, 1, 2, 23, &fields->tm_hour) || !cursor_take(cursor, mark) ||
	    !take_field(cursor, 2, 2, 59, &fields->tm_min))
		return false;
	if (*mark ? !cursor_take(cursor, mark) : !isdigit(cursor_peek(cursor)))
		return true;
	if (!take_field(cursor, 2, 2, 60, &fields->tm_sec))
		return false;
	if (!cursor_take(cursor, "."))
		return true;
	if (!isdigit(cursor_peek(cursor)))
		return false;
	for (int64_t place = SECOND / 10; isdigit(cursor_peek(cursor)); place /= 10)
		civil->fraction += place * (*cursor->at++ - '0');
	return true;
}

/* Z, UTC, or a sign and HH[[:]MM] */
static bool take_zone(struct text_cursor *cursor, struct civil *civil)
{
	int hours, minutes = 0;

	civil->zoned = true;
	skip_blanks(cursor);
	if (cursor_take(cursor, "Z") || cursor_take(cursor, "UTC"))
		return true;

	bool west = cursor_take(cursor, "-");

	if ((!west && !cursor_take(cursor, "+")) || !take_field(cursor, 2, 2, 23, &hours))
		return false;
	if ((cursor_take(cursor, ":") || !finished(cursor)) && !take_field(cursor, 2, 2, 59, &minutes))
		return false;
	civil->offset = (west ? -60 : 60) * (hours * 60 + minutes);
	return true;
}

static int64_t offset_at(time_t seconds)
{
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
	return local.tm_gmtoff;
}

/* The offsets before and after each day are cached, because a file may have millions of times in it. */
int64_t time_local_offset(int64_t shown)
{
	enum { KEPT_DAYS = 512, DAY_SECONDS = 86400 };
	static _Thread_local struct {
		bool known;
		int64_t day, before, after;
	} kept[KEPT_DAYS];
	int64_t day = shown / DAY_SECONDS - (shown % DAY_SECONDS < 0);
	size_t slot = (uint64_t)day % KEPT_DAYS;

	if (!kept[slot].known || kept[slot].day != day) {
		tzset();
		kept[slot].known = true;
		kept[slot].day = day;
		kept[slot].before = offset_at((day - 1) * DAY_SECONDS);
		kept[slot].after = offset_at((day + 2) * DAY_SECONDS);
	}

	int64_t before = kept[slot].before, after = kept[slot].after;

	return before == after || offset_at(shown - after) == after ? after : before;
}

static bool civil_moment(struct civil civil, int64_t *moment)
{
	int64_t shown = timegm(&civil.fields);
	int64_t seconds = shown - (civil.zoned ? civil.offset : time_local_offset(shown));

	return !__builtin_add_overflow((__int128)seconds * SECOND, civil.fraction, moment);
}

static struct civil local_midnight(int64_t now)
{
	time_t seconds = now / SECOND - (now % SECOND < 0);
	struct tm local;

	tzset();
	localtime_r(&seconds, &local);
	return (struct civil){ .fields = {
				       .tm_year = local.tm_year, .tm_mon = local.tm_mon, .tm_mday = local.tm_mday } };
}

static bool read_date_and_time(struct text_cursor cursor, struct civil *civil)
{
	*civil = (struct civil){ 0 };
	if (!take_date(&cursor, "-", civil))
		return false;
	if (!finished(&cursor) &&
	    !((cursor_take(&cursor, "T") || cursor_take(&cursor, " ")) && take_clock(&cursor, ":", civil)))
		return false;
	return finished(&cursor) || (take_zone(&cursor, civil) && finished(&cursor));
}

static bool read_compact(struct text_cursor cursor, struct civil *civil)
{
	*civil = (struct civil){ 0 };
	if (!take_date(&cursor, "", civil) || civil->fields.tm_year < 0 || civil->fields.tm_year >= 300)
		return false;
	if (!cursor_take(&cursor, "T"))
		cursor_take(&cursor, " ");

	bool colons = cursor.end - cursor.at > 2 && cursor.at[2] == ':';

	if (!finished(&cursor) && !take_clock(&cursor, colons ? ":" : "", civil))
		return false;
	return finished(&cursor) || (take_zone(&cursor, civil) && finished(&cursor));
}

bool time_parse_compact(const char *text, size_t length, int64_t *moment)
{
	struct civil civil;

	return read_compact(trimmed(text, length), &civil) && civil_moment(civil, moment);
}

bool time_on_day(const char *text, size_t length, int64_t day, int days, int64_t *moment)
{
	struct text_cursor cursor = trimmed(text, length);
	struct civil civil = local_midnight(day);

	civil.fields.tm_mday += days;
	return take_clock(&cursor, ":", &civil) && finished(&cursor) && civil_moment(civil, moment);
}

static bool read_recent(struct text_cursor cursor, int64_t now, int64_t *moment)
{
	bool yesterday = cursor_take(&cursor, "yesterday");
	bool day_named = yesterday || cursor_take(&cursor, "today");
	struct civil civil = local_midnight(now);

	civil.fields.tm_mday -= yesterday;
	skip_blanks(&cursor);
	if (!(day_named && finished(&cursor)) && !take_clock(&cursor, ":", &civil))
		return false;
	if (!finished(&cursor) || !civil_moment(civil, moment))
		return false;
	if (day_named || *moment <= now)
		return true;
	civil.fields.tm_mday--;
	return civil_moment(civil, moment);
}

static bool read_relative(struct text_cursor cursor, int64_t now, int64_t *moment)
{
	bool past = cursor_take(&cursor, "-");
	int64_t distance;

	if (!past && !cursor_take(&cursor, "+")) {
		if (cursor.end - cursor.at < 3 || strncasecmp(cursor.end - 3, "ago", 3) != 0)
			return false;
		cursor.end -= 3;
		past = true;
	}
	return read_amounts(cursor, &distance) && !__builtin_add_overflow(now, past ? -distance : distance, moment);
}

static bool read_epoch(struct text_cursor cursor, int64_t *moment)
{
	bool before = cursor_take(&cursor, "-");

	/* An invalid compact date, such as 20260230, is refused rather than read as seconds. */
	if (!read_seconds(cursor, moment) || (*moment % SECOND == 0 && time_looks_compact(*moment / SECOND) && !before))
		return false;
	if (before)
		*moment = -*moment;
	return true;
}

bool time_parse(const char *text, size_t length, int64_t now, int64_t *moment)
{
	struct text_cursor cursor = trimmed(text, length);
	struct civil civil;

	if (cursor_take(&cursor, "now")) {
		*moment = now;
		return finished(&cursor);
	}
	return time_parse_compact(text, length, moment) || read_epoch(cursor, moment) ||
	       (read_date_and_time(cursor, &civil) && civil_moment(civil, moment)) ||
	       read_relative(cursor, now, moment) || read_recent(cursor, now, moment);
}

enum time_kind time_kind_of(const char *text, size_t length)
{
	struct text_cursor cursor = trimmed(text, length);
	struct civil civil;
	int64_t moment;

	if (read_compact(cursor, &civil) || read_date_and_time(cursor, &civil))
		return civil.zoned ? TIME_ANY_ZONE : TIME_LOCAL_DATE;
	return read_recent(cursor, 0, &moment) ? TIME_LOCAL_RECENT : TIME_ANY_ZONE;
}
