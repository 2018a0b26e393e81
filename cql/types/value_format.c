/* Values as programs read them: the text of CSV and JSON, which parses back to the same value. */
#include <arpa/inet.h>
#include <math.h>
#include <net/ethernet.h>
#include <string.h>
#include <time.h>

#include "cql/types/arena.h"
#include "cql/types/shortest_decimal.h"
#include "cql/types/time_parse.h"
#include "cql/types/value.h"

#define TEN_PAIRS(tens) tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
static const char digit_pairs[] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3") TEN_PAIRS("4")
	TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

/* Each put_ function returns the end of what it wrote. They avoid printf, which would be most of the cost of printing
 * a row for every packet. */
static char *put_digits(char *out, uint64_t number, int least)
{
	int count = 1;

	for (uint64_t bound = 10; count < 20 && number >= bound; bound *= 10)
		count++;

	char *end = out + (count > least ? count : least), *at = end;

	for (; at - out >= 2; number /= 100)
		memcpy(at -= 2, digit_pairs + 2 * (number % 100), 2);
	if (at > out)
		*out = (char)('0' + number);
	return end;
}

static char *put_integer(char *out, int64_t integer)
{
	if (integer < 0)
		*out++ = '-';
	return put_digits(out, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, 1);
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

	struct decimal decimal = shortest_decimal(fabs(real));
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

/* Rows mostly come in the order of their times, so the text of the latest second is kept. */
static char *put_second(char *out, time_t second)
{
	static _Thread_local struct {
		time_t second;
		char text[sizeof "2026-01-15T10:00:00"]; /* a year in 64 bits of nanoseconds has four digits */
	} latest;

	if (!*latest.text || latest.second != second) {
		struct tm utc;

		gmtime_r(&second, &utc);

		const int fields[] = { utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec };
		char *at = put_digits(latest.text, (uint64_t)utc.tm_year + 1900, 4);

		for (size_t i = 0; i < LENGTH(fields); i++) {
			*at++ = "--T::"[i];
			at = put_digits(at, (uint64_t)fields[i], 2);
		}
		latest.second = second;
	}
	return mempcpy(out, latest.text, sizeof latest.text - 1);
}

static char *put_time(char *out, int64_t moment)
{
	uint64_t fraction = (uint64_t)((moment % SECOND + SECOND) % SECOND);

	out = put_second(out, moment / SECOND - (moment % SECOND < 0));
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

/* With no branch on its length, which no CPU could predict. It may write three bytes. */
static char *put_octet(char *out, unsigned octet)
{
	*out = (char)('0' + octet / 100);
	out += octet >= 100;
	*out = digit_pairs[2 * (size_t)(octet % 100)];
	out += octet >= 10;
	*out = digit_pairs[2 * (size_t)(octet % 100) + 1];
	return out + 1;
}

static char *put_address(char *out, const struct value *value)
{
	if (value->ipv6)
		return out + strlen(inet_ntop(AF_INET6, value->address, out, INET6_ADDRSTRLEN));
	for (int i = 0; i < 4; i++) {
		out = put_octet(out, value->address[i]);
		*out++ = '.';
	}
	return out - 1;
}

static char *put_mac(char *out, uint64_t mac)
{
	for (int shift = 8 * ETH_ALEN - 4; shift >= 0; shift -= 4) {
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
