#include "userspace/output/human_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cql/types/ip_protocol.h"
#include "cql/types/time_parse.h"

enum { DAY_SECONDS = 86400, FRACTION_DIGITS = 9, FRACTION_SIZE = sizeof ".123456789" };

struct scale {
	double step;
	double first; /* smaller amounts are not scaled */
	const char *names[7];
};

/* Scaling starts at 100,000 bytes, so that a frame's length is always shown exactly. */
static const struct scale byte_scale = { .step = 1024,
					 .first = 100000,
					 .names = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" } };
static const struct scale bit_rate_scale = {
	.step = 1000, .first = 1000, .names = { "bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", "Pbit/s", "Ebit/s" }
};

struct local_time {
	struct tm fields;
	int64_t day; /* since the epoch */
	int64_t ns;  /* within the second */
};

static struct local_time local_time_of(int64_t moment)
{
	struct local_time local = { .ns = (moment % SECOND + SECOND) % SECOND };
	time_t seconds = moment / SECOND - (moment % SECOND < 0);

	localtime_r(&seconds, &local.fields);
	seconds += local.fields.tm_gmtoff;
	local.day = seconds / DAY_SECONDS - (seconds % DAY_SECONDS < 0);
	return local;
}

static int decimals_needed(int64_t ns, int least)
{
	int needed = ns % MICROSECOND ? 9 : ns % MILLISECOND ? 6 : ns ? 3 : 0;

	return needed > least ? needed : least;
}

/* Returns the new length. */
static size_t add_fraction(char text[HUMAN_TEXT_SIZE], size_t length, int64_t ns, int decimals)
{
	text[length] = '.';
	for (size_t at = length + FRACTION_DIGITS; at > length; at--, ns /= 10)
		text[at] = (char)('0' + ns % 10);
	length += decimals ? 1 + decimals : 0;
	text[length] = '\0';
	return length;
}

static size_t format_clock(const struct local_time *local, bool dated, int decimals, char text[HUMAN_TEXT_SIZE])
{
	size_t length = strftime(text, HUMAN_TEXT_SIZE - FRACTION_SIZE, dated ? "%F %T" : "%T", &local->fields);

	return add_fraction(text, length, local->ns, decimals);
}

void human_format_time(int64_t moment, struct human_second *latest, char text[HUMAN_TEXT_SIZE])
{
	int64_t second = moment / SECOND - (moment % SECOND < 0), ns = (moment % SECOND + SECOND) % SECOND;

	if (!latest->length || latest->second != second) {
		struct local_time local = local_time_of(moment);

		latest->second = second;
		latest->length = format_clock(&local, true, 0, latest->text);
	}
	memcpy(text, latest->text, latest->length);
	add_fraction(text, latest->length, ns, decimals_needed(ns, 6));
}

void human_format_window(int64_t start, int64_t end, int *decimals, struct human_window *window)
{
	struct local_time from = local_time_of(start == TICK_NO_START ? end : start), to = local_time_of(end);

	*decimals = decimals_needed(from.ns, decimals_needed(to.ns, *decimals));
	strftime(window->day, HUMAN_TEXT_SIZE, "%F %Z", &from.fields);
	format_clock(&from, false, *decimals, window->start);
	if (start == TICK_NO_START)
		snprintf(window->start, HUMAN_TEXT_SIZE, "NULL");

	size_t length = format_clock(&to, false, *decimals, window->end);

	if (to.day != from.day)
		snprintf(window->end + length, HUMAN_TEXT_SIZE - length, "%+" PRId64 "d", to.day - from.day);
}

/* A FLOAT with up to nine decimals is shown as it is, since the query may have rounded it. A longer one gets six
 * digits. */
static void format_number(const struct value *value, const char *suffix, char text[HUMAN_TEXT_SIZE])
{
	size_t length = value_format(value, text);
	const char *point = strchr(text, '.');

	if (point && strlen(point + 1) > 9 && fabs(value->real) < 1e9)
		length = snprintf(text, VALUE_TEXT_SIZE, fabs(value->real) < 1 ? "%.6g" : "%.6f", value->real);
	stpcpy(text + length, suffix);
}

static void format_measure(double amount, const char *gap, const char *name, char text[HUMAN_TEXT_SIZE])
{
	bool ordinary = amount == 0 || (fabs(amount) >= 1 && fabs(amount) < 1e15);

	snprintf(text, HUMAN_TEXT_SIZE, ordinary ? "%.1f%s%s" : "%.3g%s%s", amount, gap, name);
}

static void format_scaled(const struct value *value, const struct scale *scale, char text[HUMAN_TEXT_SIZE])
{
	size_t power = 0, powers = sizeof scale->names / sizeof *scale->names;
	double amount = value_number(value);

	/* An amount that would round up to the next unit is shown in that unit. */
	while (fabs(amount) + 0.05 >= (power ? scale->step : scale->first) && power + 1 < powers) {
		amount /= scale->step;
		power++;
	}
	if (power)
		snprintf(text, HUMAN_TEXT_SIZE, fabs(amount) < 1e6 ? "%.2f %s" : "%.3g %s", amount,
			 scale->names[power]);
	else if (value->type == TYPE_INT)
		stpcpy(stpcpy(text + value_format(value, text), " "), scale->names[0]);
	else
		format_measure(amount, " ", scale->names[0], text);
}

static void format_tcp_flags(int64_t flags, char text[HUMAN_TEXT_SIZE])
{
	/* From the lowest bit: FIN, SYN, RST, PSH, ACK, URG, ECE, CWR, and AE, which was NS. */
	static const char letters[] = "FSRPAUECN";

	if (!flags || flags >> strlen(letters)) {
		snprintf(text, HUMAN_TEXT_SIZE, flags ? "0x%03" PRIx64 : "none", flags);
		return;
	}
	for (size_t bit = 0; letters[bit]; bit++)
		if (flags >> bit & 1)
			*text++ = letters[bit];
	*text = '\0';
}

static bool is_code(enum unit unit)
{
	return unit == UNIT_PROTOCOL || unit == UNIT_ETHER_TYPE || unit == UNIT_TCP_FLAGS;
}

static void format_code(const struct value *value, enum unit unit, char text[HUMAN_TEXT_SIZE])
{
	if (unit == UNIT_TCP_FLAGS)
		format_tcp_flags(value->integer, text);
	else if (unit == UNIT_ETHER_TYPE)
		snprintf(text, HUMAN_TEXT_SIZE, "0x%04" PRIx64, value->integer);
	else if (protocol_name(value->integer))
		stpcpy(text, protocol_name(value->integer));
	else
		value_format(value, text);
}

static void format_amount(const struct value *value, enum unit unit, char text[HUMAN_TEXT_SIZE])
{
	if (unit == UNIT_BYTES)
		format_scaled(value, &byte_scale, text);
	else if (unit == UNIT_BITS_PER_SECOND)
		format_scaled(value, &bit_rate_scale, text);
	else if (unit == UNIT_PER_SECOND)
		format_measure(value_number(value), "", "/s", text);
	else
		format_number(value, unit == UNIT_SECONDS ? " s" : "", text);
}

void human_format(const struct value *value, enum unit unit, char text[HUMAN_TEXT_SIZE])
{
	if (value->type == TYPE_NULL) {
		stpcpy(text, "NULL");
	} else if (value->type == TYPE_TIME) {
		human_format_time(value->integer, &(struct human_second){ 0 }, text);
	} else if (value->type == TYPE_INT && is_code(unit) && value->integer >= 0) {
		format_code(value, unit, text);
	} else if (value->type == TYPE_INT || value->type == TYPE_FLOAT) {
		format_amount(value, unit, text);
	} else {
		value_format(value, text);
	}
}

void human_format_round(double amount, enum unit unit, char text[HUMAN_TEXT_SIZE])
{
	char brief[32];

	snprintf(brief, sizeof brief, "%.12g", amount); /* removes the noise of binary fractions */
	format_amount(&(struct value){ .type = TYPE_FLOAT, .real = strtod(brief, NULL) }, unit, text);

	char *point = strchr(text, '.');

	if (!point)
		return;

	char *rest = point + 1 + strspn(point + 1, "0123456789"), *end = rest;

	while (end[-1] == '0')
		end--;
	memmove(end - 1 == point ? point : end, rest, strlen(rest) + 1);
}

void human_format_grade(struct grade grade, char text[HUMAN_TEXT_SIZE])
{
	if (grade.quality == QUALITY_EXACT)
		*text = '\0';
	else if (grade.bounded)
		snprintf(text, HUMAN_TEXT_SIZE, "(%s, +/-%.*f%%)", quality_name(grade.quality), grade.error < 0.1,
			 grade.error < 0.1 ? ceil(1000 * grade.error) / 10 : ceil(100 * grade.error));
	else
		snprintf(text, HUMAN_TEXT_SIZE, "(%s)", quality_name(grade.quality));
}

bool human_aligns_right(const struct heading_column *column)
{
	return column->type == TYPE_FLOAT || (column->type == TYPE_INT && !is_code(column->unit));
}

size_t human_usual_width(const struct heading_column *column)
{
	switch (column->type) {
	case TYPE_TIME:
		return strlen("2024-03-09 23:59:50.123456");
	case TYPE_IP:
		return strlen("255.255.255.255");
	case TYPE_PREFIX:
		return strlen("255.255.255.255/32");
	case TYPE_MAC:
		return strlen("02:00:00:00:00:01");
	case TYPE_FLOAT:
		return strlen("1234.123456");
	default:
		return column->unit == UNIT_BYTES ? strlen("65535 B")
		       : is_code(column->unit)    ? strlen("0x86dd")
						  : strlen("65535");
	}
}
