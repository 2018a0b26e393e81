/* Times and durations as people type them. Both are counted in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

enum { DURATION_TEXT_SIZE = 32 };

/* RFC 3339, also with a blank for the T, or without seconds, time or zone (then local); seconds since the epoch;
 * `03:10` (the latest one not after `now`); `now`; `today` or `yesterday`, with or without a time; `-2h`, `+5m`,
 * `2h ago`. False for anything else, for a day that does not exist, and outside what 64 bits hold. */
bool moment_parse(const char *text, size_t length, int64_t now, int64_t *moment);

/* Whether a number has the digits of YYYYMMDD, YYYYMMDDHHMM or YYYYMMDDHHMMSS, with a year from 1900 to 2199. */
static inline bool moment_looks_compact(int64_t number)
{
	int64_t year = number / (number < 100000000 ? 10000 : number < 1000000000000 ? 100000000 : 10000000000);

	return year >= 1900 && year < 2200;
}

/* The length of a unit (`ms`, `s`, `m`, `SECONDS`, `minute`...), in any case, or 0. */
int64_t duration_unit(const char *name, size_t length);
/* `10ms`, `1.5s`, `1h30m`, `30 seconds`; a bare number is seconds. Exact, and never negative. */
bool duration_parse(const char *text, size_t length, int64_t *duration);
/* In the largest unit that divides it: `90s`, `10ms`. Returns `text`. */
const char *duration_format(int64_t duration, char text[DURATION_TEXT_SIZE]);
