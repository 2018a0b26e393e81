/* Times and durations as people type them. Both are counted in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

enum { DURATION_TEXT_SIZE = 32 };

/* The first and the last of some times. */
struct time_range {
	int64_t first, last;
};

#define TIME_RANGE_EMPTY ((struct time_range){ .first = INT64_MAX, .last = INT64_MIN })

static inline void time_range_add(struct time_range *span, int64_t time)
{
	span->first = time < span->first ? time : span->first;
	span->last = time > span->last ? time : span->last;
}

/* RFC 3339, also with a blank for the T, or without seconds, time or zone (then local); a compact date; seconds since
 * the epoch; `03:10` (the latest one not after `now`); `now`; `today` or `yesterday`, with or without a time; `-2h`,
 * `+5m`, `2h ago`. False for anything else, for a day that does not exist, and outside what 64 bits hold. */
bool time_parse(const char *text, size_t length, int64_t now, int64_t *moment);

/* How a time's text depends on the local time zone. A recent time is a time of day, `today` or `yesterday`. */
enum time_kind { TIME_ANY_ZONE, TIME_LOCAL_DATE, TIME_LOCAL_RECENT };

enum time_kind time_kind_of(const char *text, size_t length);

/* A compact date alone: 20260115, 202601151030, 20260115103000 or 20260115T103000Z. Local if it has no zone. */
bool time_parse_compact(const char *text, size_t length, int64_t *moment);
/* Parses a time of day alone, such as `03:10`, on the local date that is `days` after the date of the time `day`. */
bool time_on_day(const char *text, size_t length, int64_t day, int days, int64_t *moment);
/* The local zone's offset in seconds east of UTC, when its clocks show `shown` (local time, as seconds since 1970). A
 * time that occurs twice is taken as the later one, and a time that is skipped uses the offset from before the
 * change. */
int64_t time_local_offset(int64_t shown);

/* Whether a number has the digits of YYYYMMDD, YYYYMMDDHHMM or YYYYMMDDHHMMSS, with a year from 1900 to 2199. */
static inline bool time_looks_compact(int64_t number)
{
	const int64_t first = 1900, past = 2200, days = 10000, minutes = 10000 * days, seconds = 100 * minutes;

	return (number >= first * days && number < past * days) ||
	       (number >= first * minutes && number < past * minutes) ||
	       (number >= first * seconds && number < past * seconds);
}

/* The length in ns of a unit (`ms`, `s`, `m`, `SECONDS`, `minute`...), ignoring case; 0 if it is unknown. */
int64_t duration_unit(const char *name, size_t length);
/* `10ms`, `1.5s`, `1h30m`, `30 seconds`; a bare number is seconds. Exact, and never negative. */
bool duration_parse(const char *text, size_t length, int64_t *duration);
/* The same, but false for a bare number. */
bool duration_parse_with_unit(const char *text, size_t length, int64_t *duration);

#define DURATION_AMBIGUITY "a capital M is ambiguous: write 1m for a minute, or 30d for a month"

/* Whether the text has the unit `M`, which other programs take for months. Such a duration or time is never parsed. */
bool duration_is_ambiguous(const char *text, size_t length);
/* For an ambiguous text, a hint to append to an error message, starting with a semicolon. Otherwise "". */
const char *duration_hint(const char *text);
/* In the largest unit that divides it: `90s`, `10ms`. Returns `text`. */
const char *duration_format(int64_t duration, char text[DURATION_TEXT_SIZE]);
