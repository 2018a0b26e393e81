/* Values as bytes that compare with memcmp as the values do, and are equal only if the values are.
 *
 * A tuple is such values end to end. It serves as a group's key, a sort key and a stored row. Each value starts with a
 * byte that gives its type and length. TEXT ends with a NUL, and so must hold none. */
#pragma once

#include <endian.h>
#include <string.h>

#include "cql/types/value.h"

/* Room for any value but a TEXT, which takes its length more. */
enum { TUPLE_VALUE_SIZE = 18 };

/* An integer's tag is its type's zero, plus the bytes that follow, or minus them and one if it is negative. */
enum {
	TUPLE_NULL = 0x01,
	TUPLE_INT = 0x20,
	TUPLE_BOOL = 0x40,
	TUPLE_TIME = 0x60,
	TUPLE_MAC = 0x80,
	TUPLE_FLOAT = 0xa0,
	TUPLE_TEXT,
	TUPLE_IPV4,
	TUPLE_IPV6,
	TUPLE_PREFIX4,
	TUPLE_PREFIX6,
	TUPLE_UNUSED = 0xf0, /* no value starts with this or more */
};

static inline uint8_t *tuple_put_integer(uint8_t *to, int zero, int64_t integer)
{
	uint64_t magnitude = (uint64_t)(integer < 0 ? ~integer : integer);
	int length = magnitude ? 8 - __builtin_clzll(magnitude) / 8 : 0;
	uint64_t leading = htobe64((uint64_t)integer << (-length * 8 & 63));

	*to = (uint8_t)(integer < 0 ? zero - 1 - length : zero + length);
	memcpy(to + 1, &leading, 8);
	return to + 1 + length;
}

/* The same as for an INT, in fewer steps. */
static inline uint8_t *tuple_put_short(uint8_t *to, uint16_t integer)
{
	uint32_t length = (integer > 0) + (integer > UINT8_MAX);

	memcpy(to, &(uint32_t){ htobe32((TUPLE_INT + length) << 24 | (uint32_t)integer << (24 - 8 * length)) }, 4);
	return to + 1 + length;
}

static inline uint8_t *tuple_put_ipv4(uint8_t *to, const uint8_t address[4])
{
	*to = TUPLE_IPV4;
	memcpy(to + 1, address, 4);
	return to + 5;
}

uint8_t *tuple_put_other(uint8_t *to, const struct value *value);

/* Returns the end. */
static inline uint8_t *tuple_put(uint8_t *to, const struct value *value)
{
	if (value->type == TYPE_INT)
		return tuple_put_integer(to, TUPLE_INT, value->integer);
	return value->type == TYPE_IP && !value->ipv6 ? tuple_put_ipv4(to, value->address) : tuple_put_other(to, value);
}

/* For ORDER BY. What it writes cannot be read back. */
uint8_t *tuple_put_ordered(uint8_t *to, const struct value *value, bool descending, bool nulls_first);
/* tuple_get for an INT that is not negative. */
static inline const uint8_t *tuple_get_natural(const uint8_t *from, int64_t *integer)
{
	const uint8_t *end = from + 1 + (*from - TUPLE_INT);
	uint64_t bits = 0;

	while (++from < end)
		bits = bits << 8 | *from;
	*integer = (int64_t)bits;
	return end;
}

/* Returns the end. A TEXT points into the tuple. */
const uint8_t *tuple_get(const uint8_t *from, struct value *value);
/* tuple_get for bytes that may be damaged or hostile. NULL unless a valid value, of that type or NULL, lies before
 * `end`. */
const uint8_t *tuple_read(const uint8_t *from, const uint8_t *end, enum type type, struct value *value);
/* Negative, zero or positive. */
int tuple_compare(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size);
