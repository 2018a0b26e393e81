#include "userspace/whois/date.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/input/rows/date_parse.h"

#define DIGITS "0123456789"

enum { DATE_SIZE = 96 };

/* In minutes east of UTC. BST, CDT, CST, IST and PST each name several zones, and so are not here. */
static const struct {
	const char *name;
	int offset;
} zones[] = {
	{ .name = "WEST", .offset = 60 },  { .name = "CET", .offset = 60 },    { .name = "CEST", .offset = 120 },
	{ .name = "MET", .offset = 60 },   { .name = "MEST", .offset = 120 },  { .name = "EET", .offset = 120 },
	{ .name = "EEST", .offset = 180 }, { .name = "MSK", .offset = 180 },   { .name = "WAT", .offset = 60 },
	{ .name = "CAT", .offset = 120 },  { .name = "SAST", .offset = 120 },  { .name = "EAT", .offset = 180 },
	{ .name = "PKT", .offset = 300 },  { .name = "ICT", .offset = 420 },   { .name = "WIB", .offset = 420 },
	{ .name = "HKT", .offset = 480 },  { .name = "SGT", .offset = 480 },   { .name = "MYT", .offset = 480 },
	{ .name = "JST", .offset = 540 },  { .name = "KST", .offset = 540 },   { .name = "AWST", .offset = 480 },
	{ .name = "ACST", .offset = 570 }, { .name = "ACDT", .offset = 630 },  { .name = "AEST", .offset = 600 },
	{ .name = "AEDT", .offset = 660 }, { .name = "NZST", .offset = 720 },  { .name = "NZDT", .offset = 780 },
	{ .name = "BRT", .offset = -180 }, { .name = "BRST", .offset = -120 }, { .name = "ART", .offset = -180 },
	{ .name = "CLT", .offset = -240 }, { .name = "CLST", .offset = -180 }, { .name = "EST", .offset = -300 },
	{ .name = "EDT", .offset = -240 }, { .name = "MST", .offset = -420 },  { .name = "MDT", .offset = -360 },
	{ .name = "PDT", .offset = -420 },
};

/* Rewrites the formats that only registries use: 20240131, 2024. 01. 31., and date(1)'s year after the time. */
static void respell(const char *text, char date[DATE_SIZE])
{
	size_t digits = strspn(text, DIGITS), length = strlen(text);
	const char *colon = strchr(text, ':');
	const char *clock = colon ? memrchr(text, ' ', colon - text) : NULL;

	if (digits >= 14)
		snprintf(date, DATE_SIZE, "%.4s-%.2s-%.2s %.2s:%.2s:%.2s%.32s", text, text + 4, text + 6, text + 8,
			 text + 10, text + 12, text + digits);
	else if (digits == 8)
		snprintf(date, DATE_SIZE, "%.4s-%.2s-%.2s%.48s", text, text + 4, text + 6, text + 8);
	else if (digits == 4 && length >= 12 && !strncmp(text + 4, ". ", 2))
		snprintf(date, DATE_SIZE, "%.4s-%.2s-%.2s%.48s", text, text + 6, text + 10,
			 text + 12 + (text[12] == '.'));
	else if (digits == 4 && length >= 10 && text[4] == '.')
		snprintf(date, DATE_SIZE, "%.4s-%.2s-%.2s%.48s", text, text + 5, text + 8, text + 10);
	else if (isalpha((unsigned char)*text) && clock && length >= 5 && colon < text + length - 5 &&
		 text[length - 5] == ' ' && strspn(text + length - 4, DIGITS) == 4)
		snprintf(date, DATE_SIZE, "%.*s%s%.*s", (int)(clock - text), text, text + length - 5,
			 (int)(text + length - 5 - clock), clock);
	else
		snprintf(date, DATE_SIZE, "%.90s", text);
}

/* A sign and H, HH, HMM, HHMM, H:MM or HH:MM. */
static bool read_offset(const char *text, int *offset)
{
	if (*text != '+' && *text != '-')
		return false;

	const char *number = text + 1;
	size_t digits = strspn(number, DIGITS);

	if (!digits || digits > 4)
		return false;

	long hours = strtol(number, NULL, 10), minutes = 0;

	if (digits > 2) {
		minutes = hours % 100;
		hours /= 100;
	} else if (number[digits] == ':' && strspn(number + digits + 1, DIGITS) == 2) {
		minutes = strtol(number + digits + 1, NULL, 10);
	} else if (number[digits] == ':' || number[digits] == '.') {
		return false;
	}
	*offset = (int)(hours * 60 + minutes) * (*text == '-' ? -1 : 1);
	return hours < 24 && minutes < 60;
}

/* The offset of the zone that follows a time, in minutes east of UTC. A numeric offset overrides a name before it. */
static int zone_offset(const char *text)
{
	const char *name = text + strspn(text, " ([");
	size_t length = 0;
	int offset;

	while (isalpha((unsigned char)name[length]))
		length++;

	const char *rest = name + length + strspn(name + length, " ([");

	if (!strncasecmp(rest, "UTC", 3) || !strncasecmp(rest, "GMT", 3))
		rest += 3;
	if (read_offset(rest, &offset))
		return offset;
	for (size_t i = 0; i < LENGTH(zones); i++)
		if (strlen(zones[i].name) == length && !strncasecmp(name, zones[i].name, length))
			return zones[i].offset;
	return 0;
}

/* Day-first order is preferred. With a 12-hour clock either order is common, so the date is refused if it is
 * ambiguous. */
static bool read_local(const char *date, size_t length, bool twelve_hours, int64_t *moment)
{
	int64_t other;

	if (!date_parse(date, length, DATE_DAY_FIRST, moment))
		return date_parse(date, length, DATE_MONTH_FIRST, moment);
	return !twelve_hours || !date_parse(date, length, DATE_MONTH_FIRST, &other) || other == *moment;
}

bool whois_date_read(const char *text, int64_t *moment)
{
	char date[DATE_SIZE];
	bool twelve_hours = false;

	respell(text, date);

	const char *end = strchr(date, ':');

	if (end) {
		end += strspn(end, DIGITS ":.,");
		end -= !isdigit((unsigned char)end[-1]);

		const char *meridiem = end + (*end == ' ');

		twelve_hours = (!strncasecmp(meridiem, "AM", 2) || !strncasecmp(meridiem, "PM", 2)) &&
			       !isalpha((unsigned char)meridiem[2]);
		if (twelve_hours)
			end = meridiem + 2;
		if (read_local(date, end - date, twelve_hours, moment))
			return !__builtin_sub_overflow(*moment, SECOND * 60 * zone_offset(end), moment);
	}
	return read_local(date, strlen(date), twelve_hours, moment) ||
	       read_local(date, strcspn(date, " T"), twelve_hours, moment);
}
