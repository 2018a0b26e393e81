#include "cql/types/address_parse.h"

#include "cql/types/digits.h"

enum { IPV4_BYTES = 4, IPV6_BYTES = 16, GROUP_DIGITS = 4, SHORTEST_IPV4 = sizeof "0.0.0.0" - 1 };

/* Takes a number up to 255, with no leading zero, from the start of the word. Returns its length, or 0. */
static inline unsigned take_octet(uint64_t word, uint8_t *octet)
{
	unsigned count = word_count_digits(word);

	if (count < 1 || count > 3)
		return 0;

	uint64_t number = word_read_digits(word, count);

	*octet = (uint8_t)number;
	return (number > UINT8_MAX) | ((count > 1) & ((char)word == '0')) ? 0 : count;
}

/* The same for two of them with a point between. They take at most 7 bytes. */
static inline unsigned take_two_octets(uint64_t word, uint8_t octets[2])
{
	unsigned first = take_octet(word, &octets[0]), second = take_octet(word >> 8 * (first + 1), &octets[1]);

	return first && second && (char)(word >> 8 * first) == '.' ? first + 1 + second : 0;
}

static inline bool read_ipv4(const char *text, size_t length, uint8_t address[IPV4_BYTES])
{
	uint64_t head, tail; /* the first eight bytes and the last */

	if (length < SHORTEST_IPV4)
		return false;
	if (length == SHORTEST_IPV4) {
		char padded[WORD_BYTES] = { 0 };

		head = word_at(memcpy(padded, text, SHORTEST_IPV4));
		tail = head << 8;
	} else {
		head = word_at(text);
		tail = word_at(text + length - WORD_BYTES);
	}

	size_t front = take_two_octets(head, address), back = length - front - 1;

	return front && back > 0 && back < WORD_BYTES && text[front] == '.' &&
	       take_two_octets(tail >> 8 * (WORD_BYTES - back), address + 2) == back;
}

/* Up to four hexadecimal digits. Returns their end. */
static const char *take_group(const char *at, const char *end, unsigned *group)
{
	/* Each digit's value plus 1. */
	static const uint8_t digits[256] = {
		['0'] = 1,  2,  3,  4,  5,  6,  7,          8,  9,  10, //
		['A'] = 11, 12, 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	const char *last = end - at > GROUP_DIGITS ? at + GROUP_DIGITS : end;

	for (*group = 0; at < last && digits[(uint8_t)*at]; at++)
		*group = *group << 4 | (digits[(uint8_t)*at] - 1U);
	return at;
}

/* `address` is zeroed. */
static bool read_ipv6(const char *at, const char *end, uint8_t address[IPV6_BYTES])
{
	enum { NO_GAP = IPV6_BYTES + 1 };
	size_t size = 0, gap = NO_GAP; /* the bytes so far, and those before `::` */

	if (end - at >= 2 && at[0] == ':' && at[1] == ':') {
		gap = 0;
		at += 2;
	}
	while (at < end) {
		unsigned group;
		const char *after = take_group(at, end, &group);

		if (after == at || size == IPV6_BYTES)
			return false;
		if (after < end && *after == '.') {
			if (size + IPV4_BYTES > IPV6_BYTES || !read_ipv4(at, (size_t)(end - at), address + size))
				return false;
			size += IPV4_BYTES;
			break;
		}
		address[size++] = (uint8_t)(group >> 8);
		address[size++] = (uint8_t)group;
		if (after == end)
			break;
		at = after + 1;
		if (*after != ':' || at == end)
			return false;
		if (*at == ':' && gap == NO_GAP) {
			gap = size;
			at++;
		}
	}
	if (gap == NO_GAP || size == IPV6_BYTES)
		return gap == NO_GAP && size == IPV6_BYTES;
	for (size_t to = IPV6_BYTES; size > gap; address[size] = 0)
		address[--to] = address[--size];
	return true;
}

bool address_parse(const char *text, size_t length, struct value *value)
{
	*value = (struct value){ .address = { 0 }, .type = TYPE_IP, .bits = 8 * IPV4_BYTES };
	if (read_ipv4(text, length, value->address))
		return true;
	*value = (struct value){ .address = { 0 }, .type = TYPE_IP, .ipv6 = true, .bits = 8 * IPV6_BYTES };
	return read_ipv6(text, text + length, value->address);
}

bool prefix_parse(const char *text, size_t length, struct value *value)
{
	const char *end = text + length, *slash = memchr(text, '/', length);
	unsigned bits = 0;

	if (!address_parse(text, slash ? (size_t)(slash - text) : length, value) || (slash && slash + 1 == end))
		return false;
	for (const char *at = slash ? slash + 1 : end; at < end; at++) {
		bits = 10 * bits + (unsigned)(*at - '0');
		if (*at < '0' || *at > '9' || bits > value->bits)
			return false;
	}
	*value = value_network(value, slash ? bits : value->bits);
	return true;
}
