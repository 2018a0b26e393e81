#include "userspace/whois/range.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

static const char *past_blanks(const char *text)
{
	return text + strspn(text, " ");
}

static unsigned width_of(enum whois_family family)
{
	return family == WHOIS_IPV6 ? 128 : 32;
}

static whois_number ones(unsigned count)
{
	return count ? ~(whois_number)0 >> (128 - count) : 0;
}

static unsigned significant_bits(whois_number number)
{
	uint64_t high = number >> 64, low = number;

	return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

/* The read_ functions return the text after what they read, or NULL. */
static const char *read_decimal(const char *text, uint64_t most, uint64_t *number)
{
	if (!isdigit((unsigned char)*text))
		return NULL;
	for (*number = 0; isdigit((unsigned char)*text); text++)
		if ((*number = *number * 10 + (*text - '0')) > most)
			return NULL;
	return text;
}

/* Old records pad octets with zeros, which do not mean octal. Trailing octets may be omitted only before a prefix
 * length. */
static const char *read_ipv4(const char *text, whois_number *address)
{
	uint64_t octet;

	*address = 0;
	for (int shift = 24; (text = read_decimal(text, UINT8_MAX, &octet)); shift -= 8, text++) {
		*address |= octet << shift;
		if (!shift || *text == '/')
			return text;
		if (*text != '.')
			break;
	}
	return NULL;
}

static const char *read_address(const char *text, whois_number *address, enum whois_family *family)
{
	size_t length = strspn(text, "0123456789abcdefABCDEF:.");
	char copy[INET6_ADDRSTRLEN] = "";
	uint8_t bytes[16];

	*family = memchr(text, ':', length) ? WHOIS_IPV6 : WHOIS_IPV4;
	if (*family == WHOIS_IPV4)
		return read_ipv4(text, address);
	if (length + 2 >= sizeof copy)
		return NULL;
	memcpy(copy, text, length);
	if (inet_pton(AF_INET6, copy, bytes) != 1) {
		copy[length] = copy[length + 1] = ':';
		if (text[length] != '/' || inet_pton(AF_INET6, copy, bytes) != 1)
			return NULL;
	}
	*address = 0;
	for (size_t i = 0; i < sizeof bytes; i++)
		*address = *address << 8 | bytes[i];
	return text + length;
}

/* Also accepts an en dash, which word processors put in place of a hyphen. */
static const char *past_dash(const char *text)
{
	text = past_blanks(text);
	if (!strncmp(text, "–", strlen("–")))
		return past_blanks(text + strlen("–"));
	return *text == '-' ? past_blanks(text + 1) : NULL;
}

static bool is_end(const char *text)
{
	return text && strchr("(#", *past_blanks(text));
}

bool whois_range_of_addresses(const char *text, struct whois_range *range)
{
	enum whois_family family;
	uint64_t bits;

	text = read_address(past_blanks(text), &range->first, &range->family);
	if (!text)
		return false;
	range->last = range->first;
	if (past_dash(text))
		return is_end(read_address(past_dash(text), &range->last, &family)) && family == range->family &&
		       range->first <= range->last;
	if (*text != '/')
		return is_end(text);
	if (!is_end(read_decimal(text + 1, width_of(range->family), &bits)))
		return false;
	range->last |= ones(width_of(range->family) - bits);
	range->first &= ~ones(width_of(range->family) - bits);
	return true;
}

static const char *read_as_number(const char *text, whois_number *number)
{
	uint64_t high = 0, low = 0;

	text = read_decimal(strncasecmp(text, "AS", 2) ? text : past_blanks(text + 2), UINT32_MAX, &low);
	if (text && *text == '.') {
		high = low;
		text = high <= UINT16_MAX ? read_decimal(text + 1, UINT16_MAX, &low) : NULL;
	}
	*number = high << 16 | low;
	return text;
}

bool whois_range_of_numbers(const char *text, struct whois_range *range)
{
	text = read_as_number(past_blanks(text), &range->first);
	range->family = WHOIS_AS;
	range->last = range->first;
	if (text && past_dash(text))
		text = read_as_number(past_dash(text), &range->last);
	return is_end(text) && range->last - range->first < WHOIS_AS_RUN_LIMIT;
}

bool whois_range_split(struct whois_range *rest, struct whois_range *piece)
{
	whois_number span = rest->last - rest->first;
	whois_number aligned = (rest->first & -rest->first) - 1, fitting = ones(significant_bits(span));

	if (fitting > span)
		fitting >>= 1;
	*piece = *rest;
	piece->last = rest->first + (rest->family == WHOIS_AS ? 0 : aligned & fitting);
	rest->first = piece->last + 1;
	return piece->last != rest->last;
}

struct value whois_range_value(const struct whois_range *piece)
{
	if (piece->family == WHOIS_AS)
		return value_integer(TYPE_INT, (int64_t)piece->first);

	unsigned width = width_of(piece->family);
	struct value prefix = { .address = { 0 }, .type = TYPE_PREFIX, .ipv6 = piece->family == WHOIS_IPV6 };

	prefix.bits = width - significant_bits(piece->last - piece->first);
	for (unsigned i = 0; i < width / 8; i++)
		prefix.address[i] = piece->first >> (width - 8 - 8 * i);
	return prefix;
}

struct whois_range whois_range_widen(const struct whois_range *piece, whois_number other)
{
	whois_number hosts = ones(significant_bits(piece->first ^ other));

	return (struct whois_range){ .first = piece->first & ~hosts,
				     .last = piece->first | hosts,
				     .family = piece->family };
}
