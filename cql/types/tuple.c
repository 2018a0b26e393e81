#include "cql/types/tuple.h"

#include <math.h>
#include <sys/param.h>

#define SIGN (UINT64_C(1) << 63)

static uint8_t *put_real(uint8_t *to, double real)
{
	uint64_t bits;

	real += 0.0; /* -0 becomes 0 */
	memcpy(&bits, &real, sizeof bits);
	bits = htobe64(bits & SIGN ? ~bits : bits | SIGN);
	*to = TUPLE_FLOAT;
	return mempcpy(to + 1, &bits, sizeof bits);
}

uint8_t *tuple_put_other(uint8_t *to, const struct value *value)
{
	switch (value->type) {
	case TYPE_BOOL:
		return tuple_put_integer(to, TUPLE_BOOL, value->integer);
	case TYPE_TIME:
		return tuple_put_integer(to, TUPLE_TIME, value->integer);
	case TYPE_MAC:
		return tuple_put_integer(to, TUPLE_MAC, value->integer);
	case TYPE_FLOAT:
		return put_real(to, value->real);
	case TYPE_TEXT:
		*to = TUPLE_TEXT;
		to = mempcpy(to + 1, value->text.bytes, value->text.length);
		*to = 0;
		return to + 1;
	case TYPE_IP:
		*to = TUPLE_IPV6;
		return mempcpy(to + 1, value->address, 16);
	case TYPE_PREFIX:
		*to = value->ipv6 ? TUPLE_PREFIX6 : TUPLE_PREFIX4;
		to = mempcpy(to + 1, value->address, value->ipv6 ? 16 : 4);
		*to = value->bits;
		return to + 1;
	default:
		*to = TUPLE_NULL;
		return to + 1;
	}
}

uint8_t *tuple_put_ordered(uint8_t *to, const struct value *value, bool descending, bool nulls_first)
{
	if (value->type == TYPE_NULL) {
		*to = nulls_first ? 0 : UINT8_MAX;
		return to + 1;
	}

	uint8_t *end = tuple_put(to, value);

	for (; descending && to < end; to++)
		*to = (uint8_t) ~*to;
	return end;
}

static inline const uint8_t *get_integer(const uint8_t *from, struct value *value)
{
	static const uint8_t types[] = { TYPE_NULL, TYPE_INT, TYPE_BOOL, TYPE_TIME, TYPE_MAC };
	int kind = (*from + TUPLE_INT / 2) / TUPLE_INT, distance = *from++ - kind * TUPLE_INT;
	uint64_t integer = distance < 0 ? UINT64_MAX : 0;

	for (int left = distance < 0 ? -1 - distance : distance; left; left--)
		integer = integer << 8 | *from++;
	memset(value, 0, sizeof *value); /* in place: gcc builds a literal on the stack, and copying that stalls */
	value->integer = (int64_t)integer;
	value->type = types[kind];
	return from;
}

const uint8_t *tuple_get(const uint8_t *from, struct value *value)
{
	uint8_t tag = *from;
	uint64_t bits;

	*value = (struct value){ 0 };
	if (tag == TUPLE_NULL)
		return from + 1;
	if (tag < TUPLE_FLOAT)
		return get_integer(from, value);
	from++;
	if (tag == TUPLE_FLOAT) {
		memcpy(&bits, from, sizeof bits);
		bits = be64toh(bits);
		*value = value_integer(TYPE_FLOAT, (int64_t)(bits & SIGN ? bits & ~SIGN : ~bits));
		return from + sizeof bits;
	}
	if (tag == TUPLE_TEXT) {
		*value = value_text((const char *)from, strlen((const char *)from));
		return from + value->text.length + 1;
	}
	value->ipv6 = tag == TUPLE_IPV6 || tag == TUPLE_PREFIX6;
	value->type = tag == TUPLE_IPV4 || tag == TUPLE_IPV6 ? TYPE_IP : TYPE_PREFIX;
	value->bits = value->ipv6 ? 128 : 32;
	if (value->ipv6) /* a copy of constant size needs no loop */
		memcpy(value->address, from, 16);
	else
		memcpy(value->address, from, 4);
	from += value->bits / 8;
	if (value->type == TYPE_PREFIX)
		value->bits = *from++;
	return from;
}

/* With its tag. SIZE_MAX for a byte that is no tag. */
static size_t size_of_value(const uint8_t *from, size_t available)
{
	static const uint8_t zeros[] = { TUPLE_INT, TUPLE_BOOL, TUPLE_TIME, TUPLE_MAC };

	switch (*from) {
	case TUPLE_NULL:
		return 1;
	case TUPLE_FLOAT:
		return 1 + 8;
	case TUPLE_TEXT:
		return strnlen((const char *)from, available) + 1;
	case TUPLE_IPV4:
	case TUPLE_PREFIX4:
		return 1 + 4 + (*from == TUPLE_PREFIX4);
	case TUPLE_IPV6:
	case TUPLE_PREFIX6:
		return 1 + 16 + (*from == TUPLE_PREFIX6);
	default:
		break;
	}
	for (size_t i = 0; i < sizeof zeros; i++) {
		int distance = *from - zeros[i];

		if (distance >= -9 && distance <= 8)
			return (size_t)(distance < 0 ? -distance : 1 + distance);
	}
	return SIZE_MAX;
}

static bool is_network(const struct value *prefix)
{
	struct value address = *prefix;

	address.bits = prefix->ipv6 ? 128 : 32;
	address = value_network(&address, prefix->bits);
	return !value_compare(&address, prefix);
}

static bool is_valid(const struct value *value)
{
	switch (value->type) {
	case TYPE_BOOL:
		return (uint64_t)value->integer <= 1;
	case TYPE_MAC:
		return !((uint64_t)value->integer >> 48);
	case TYPE_FLOAT:
		return isfinite(value->real);
	case TYPE_PREFIX:
		return is_network(value);
	default:
		return true;
	}
}

const uint8_t *tuple_read(const uint8_t *from, const uint8_t *end, enum type type, struct value *value)
{
	if (from >= end || size_of_value(from, (size_t)(end - from)) > (size_t)(end - from))
		return NULL;
	from = tuple_get(from, value);
	return value->type == TYPE_NULL || (value->type == type && is_valid(value)) ? from : NULL;
}

int tuple_compare(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size)
{
	int order = memcmp(a, b, MIN(a_size, b_size));

	return order ? order : (a_size > b_size) - (a_size < b_size);
}
