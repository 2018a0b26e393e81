#include "cql/types/value.h"

#include "cql/types/address_parse.h"
#include "cql/types/arena.h"
#include "cql/types/time_parse.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

enum {
	MAC_BYTES = 6,
	/* The longest text that is parsed, with its NUL. Any FLOAT fits, even without an exponent. */
	READ_SIZE = 512,
};

static const char *const type_names[] = {
	[TYPE_NULL] = "NULL", [TYPE_INT] = "INT", [TYPE_FLOAT] = "FLOAT",   [TYPE_BOOL] = "BOOL", [TYPE_TEXT] = "TEXT",
	[TYPE_TIME] = "TIME", [TYPE_IP] = "IP",   [TYPE_PREFIX] = "PREFIX", [TYPE_MAC] = "MAC",
};

static const struct {
	const char *name;
	enum type type;
} type_synonyms[] = {
	{ .name = "INTEGER", .type = TYPE_INT },      { .name = "BIGINT", .type = TYPE_INT },
	{ .name = "SMALLINT", .type = TYPE_INT },     { .name = "REAL", .type = TYPE_FLOAT },
	{ .name = "DOUBLE", .type = TYPE_FLOAT },     { .name = "NUMERIC", .type = TYPE_FLOAT },
	{ .name = "DECIMAL", .type = TYPE_FLOAT },    { .name = "BOOLEAN", .type = TYPE_BOOL },
	{ .name = "VARCHAR", .type = TYPE_TEXT },     { .name = "CHAR", .type = TYPE_TEXT },
	{ .name = "STRING", .type = TYPE_TEXT },      { .name = "TIMESTAMP", .type = TYPE_TIME },
	{ .name = "DATETIME", .type = TYPE_TIME },    { .name = "INET", .type = TYPE_IP },
	{ .name = "TIMESTAMPTZ", .type = TYPE_TIME }, { .name = "CIDR", .type = TYPE_PREFIX },
	{ .name = "MACADDR", .type = TYPE_MAC },
};

const char *type_name(enum type type)
{
	return type_names[type];
}

static bool spells(const char *word, const char *text, size_t length)
{
	return strlen(word) == length && !strncasecmp(word, text, length);
}

enum type type_named(const char *name, size_t length)
{
	for (size_t type = 0; type < LENGTH(type_names); type++)
		if (spells(type_names[type], name, length))
			return (enum type)type;
	for (size_t i = 0; i < LENGTH(type_synonyms); i++)
		if (spells(type_synonyms[i].name, name, length))
			return type_synonyms[i].type;
	return TYPE_NULL;
}

/* Converting the integer to a double would round it above 2^53, so the real's whole part is converted instead. */
static int compare_mixed(int64_t integer, double real)
{
	if (real >= 0x1p63)
		return -1;
	if (real < -0x1p63)
		return 1;

	int64_t whole = (int64_t)real;

	return integer != whole ? ORDER(integer, whole) : ORDER((double)whole, real);
}

static int compare_texts(const struct value *a, const struct value *b)
{
	size_t shared = MIN(a->text.length, b->text.length);
	int order = shared ? memcmp(a->text.bytes, b->text.bytes, shared) : 0;

	return order ? order : ORDER(a->text.length, b->text.length);
}

static int compare_addresses(const struct value *a, const struct value *b)
{
	if (a->ipv6 != b->ipv6)
		return ORDER(a->ipv6, b->ipv6);

	int order = memcmp(a->address, b->address, sizeof a->address);

	return order ? order : ORDER(a->bits, b->bits);
}

int value_compare(const struct value *a, const struct value *b)
{
	if (a->type == TYPE_NULL || b->type == TYPE_NULL)
		return (a->type != TYPE_NULL) - (b->type != TYPE_NULL);
	switch (a->type) {
	case TYPE_FLOAT:
		return b->type == TYPE_FLOAT ? ORDER(a->real, b->real) : -compare_mixed(b->integer, a->real);
	case TYPE_TEXT:
		return compare_texts(a, b);
	case TYPE_IP:
	case TYPE_PREFIX:
		return compare_addresses(a, b);
	default:
		return b->type == TYPE_FLOAT ? compare_mixed(a->integer, b->real) : ORDER(a->integer, b->integer);
	}
}

/* Each put_ function returns the end of what it wrote. They avoid printf, which would be most of the cost of printing
 * a row for every packet. */
static char *put_digits(char *out, uint64_t number, int least)
{
	char reversed[20];
	int count = 0;

	do {
		reversed[count++] = (char)('0' + number % 10);
		number /= 10;
	} while (number || count < least);
	while (count)
		*out++ = reversed[--count];
	return out;
}

static char *put_integer(char *out, int64_t integer)
{
	if (integer < 0)
		*out++ = '-';
	return put_digits(out, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 1);
}

/* digits * 10^exponent */
struct decimal {
	uint64_t digits;
	int exponent;
};

static struct decimal decimal_round(double real, int precision)
{
	struct decimal decimal = { 0 };
	char text[VALUE_TEXT_SIZE];
	const char *at = text;

	snprintf(text, sizeof text, "%.*e", precision - 1, real);
	for (; *at != 'e'; at++)
		if (isdigit((unsigned char)*at))
			decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
	decimal.exponent = (int)strtol(at + 1, NULL, 10) - (precision - 1);
	return decimal;
}

static bool decimal_reads_as(struct decimal decimal, double real)
{
	char text[VALUE_TEXT_SIZE], *out = put_digits(text, decimal.digits, 1);

	*out++ = 'e';
	*put_integer(out, decimal.exponent) = '\0';
	return strtod(text, NULL) == real;
}

/* The shortest decimal that reads back as `real`, perhaps with trailing zeros. A normal double preserves any decimal of
 * DBL_DIG digits, so the search starts there. */
static struct decimal decimal_shortest(double real)
{
	int unused;
	bool power_of_two = frexp(real, &unused) == 0.5;

	for (int precision = real < DBL_MIN ? 1 : DBL_DIG; precision < DBL_DECIMAL_DIG; precision++) {
		struct decimal decimal = decimal_round(real, precision);

		if (decimal_reads_as(decimal, real))
			return decimal;
		/* Doubles are twice as far apart above a power of two, so the farther neighbour may still read back. */
		decimal.digits++;
		if (power_of_two && decimal_reads_as(decimal, real))
			return decimal;
	}
	return decimal_round(real, DBL_DECIMAL_DIG);
}

static char *put_zeros(char *out, int count)
{
	return (char *)memset(out, '0', (size_t)count) + count;
}

static char *put_real(char *out, double real)
{
	if (fabs(real) < 0x1p53 && real == trunc(real))
		return put_integer(out, (int64_t)real);
	if (real < 0)
		*out++ = '-';

	struct decimal decimal = decimal_shortest(fabs(real));
	char digits[VALUE_TEXT_SIZE];
	int count = (int)(put_digits(digits, decimal.digits, 1) - digits);
	int whole = count + decimal.exponent; /* digits before the point */

	while (count > 1 && digits[count - 1] == '0')
		count--;
	digits[count] = '\0';
	if (whole < -5 || whole > 21) {
		*out++ = digits[0];
		if (count > 1)
			out = stpcpy(stpcpy(out, "."), digits + 1);
		return put_integer(stpcpy(out, whole > 0 ? "e+" : "e"), whole - 1);
	}
	if (whole <= 0)
		return stpcpy(put_zeros(stpcpy(out, "0."), -whole), digits);
	if (whole >= count)
		return put_zeros(stpcpy(out, digits), whole - count);
	out = mempcpy(out, digits, (size_t)whole);
	*out++ = '.';
	return stpcpy(out, digits + whole);
}

static char *put_time(char *out, int64_t moment)
{
	time_t seconds = moment / SECOND - (moment % SECOND < 0);
	uint64_t fraction = (uint64_t)((moment % SECOND + SECOND) % SECOND);
	struct tm utc;

	gmtime_r(&seconds, &utc);

	const int fields[] = { utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec };

	out = put_integer(out, utc.tm_year + 1900);
	for (size_t i = 0; i < LENGTH(fields); i++) {
		*out++ = "--T::"[i];
		out = put_digits(out, (uint64_t)fields[i], 2);
	}
	if (fraction) {
		int decimals = 9;

		for (; fraction % 1000 == 0; fraction /= 1000)
			decimals -= 3;
		*out++ = '.';
		out = put_digits(out, fraction, decimals);
	}
	*out++ = 'Z';
	return out;
}

static char *put_address(char *out, const struct value *value)
{
	if (value->ipv6)
		return out + strlen(inet_ntop(AF_INET6, value->address, out, INET6_ADDRSTRLEN));
	for (int i = 0; i < 4; i++) {
		if (i)
			*out++ = '.';
		out = put_digits(out, value->address[i], 1);
	}
	return out;
}

static char *put_mac(char *out, uint64_t mac)
{
	for (int shift = 8 * MAC_BYTES - 4; shift >= 0; shift -= 4) {
		*out++ = "0123456789abcdef"[mac >> shift & 0xf];
		if (shift && shift % 8 == 0)
			*out++ = ':';
	}
	return out;
}

size_t value_format(const struct value *value, char text[VALUE_TEXT_SIZE])
{
	char *end = text;

	switch ((enum type)value->type) {
	case TYPE_NULL:
	case TYPE_TEXT:
		break;
	case TYPE_INT:
		end = put_integer(text, value->integer);
		break;
	case TYPE_FLOAT:
		end = put_real(text, value->real);
		break;
	case TYPE_BOOL:
		end = stpcpy(text, value->integer ? "true" : "false");
		break;
	case TYPE_TIME:
		end = put_time(text, value->integer);
		break;
	case TYPE_IP:
		end = put_address(text, value);
		break;
	case TYPE_PREFIX:
		end = put_address(text, value);
		*end++ = '/';
		end = put_digits(end, value->bits, 1);
		break;
	case TYPE_MAC:
		end = put_mac(text, (uint64_t)value->integer);
		break;
	}
	*end = '\0';
	return (size_t)(end - text);
}

static bool read_integer(const char *text, struct value *value)
{
	char *end;

	/* Base 0 would read a leading zero as octal. */
	errno = 0;
	*value = value_integer(TYPE_INT, strtoll(text, &end, strpbrk(text, "xX") ? 16 : 10));
	return !errno && !*end;
}

static bool read_real(const char *text, struct value *value)
{
	char *end;

	errno = 0;
	*value = value_real(strtod(text, &end));

	bool vanished = errno == ERANGE && value->real == 0;

	return !*end && isfinite(value->real) && !vanished;
}

static bool read_bool(const char *text, struct value *value)
{
	*value = value_integer(TYPE_BOOL, !strcasecmp(text, "true") || !strcmp(text, "1"));
	return value->integer || !strcasecmp(text, "false") || !strcmp(text, "0");
}

static bool read_address(const char *text, struct value *value)
{
	return address_parse(text, strlen(text), value);
}

static bool read_prefix(char *text, struct value *value)
{
	char *length = text;

	if (!read_address(strsep(&length, "/"), value))
		return false;

	unsigned long bits = value->bits;

	if (length) {
		char *end;

		bits = strtoul(length, &end, 10);
		if (!isdigit((unsigned char)*length) || *end || bits > value->bits)
			return false;
	}
	*value = value_network(value, (unsigned)bits);
	return true;
}

static bool read_mac(const char *text, struct value *value)
{
	if (strlen(text) != 3 * MAC_BYTES - 1 || !strchr(":-", text[2]))
		return false;
	*value = value_integer(TYPE_MAC, 0);
	for (size_t i = 0; i < MAC_BYTES; i++) {
		const char *pair = text + 3 * i;

		if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]) ||
		    (pair[2] && pair[2] != text[2]))
			return false;
		value->integer = value->integer << 8 | strtol(pair, NULL, 16);
	}
	return true;
}

bool value_parse(enum type type, const char *text, size_t length, struct value *value)
{
	char copy[READ_SIZE];

	for (; length && isspace((unsigned char)*text); length--)
		text++;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (!length || length >= sizeof copy || memchr(text, '\0', length))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';

	switch (type) {
	case TYPE_INT:
		return read_integer(copy, value);
	case TYPE_FLOAT:
		return read_real(copy, value);
	case TYPE_BOOL:
		return read_bool(copy, value);
	case TYPE_IP:
		return read_address(copy, value);
	case TYPE_PREFIX:
		return read_prefix(copy, value);
	case TYPE_MAC:
		return read_mac(copy, value);
	default:
		return false;
	}
}

struct value value_network(const struct value *address, unsigned bits)
{
	struct value network = { .address = { 0 }, .type = TYPE_PREFIX, .ipv6 = address->ipv6 };

	bits = MIN(bits, address->bits);
	network.bits = (uint8_t)bits;
	memcpy(network.address, address->address, bits / 8);
	if (bits % 8)
		network.address[bits / 8] = address->address[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
	return network;
}

bool value_within(const struct value *inner, const struct value *outer)
{
	if (inner->ipv6 != outer->ipv6 || inner->bits < outer->bits)
		return false;

	struct value network = value_network(inner, outer->bits);

	return !memcmp(network.address, outer->address, sizeof network.address);
}
