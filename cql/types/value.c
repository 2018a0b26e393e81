#include "cql/types/value.h"

#include "cql/types/address_parse.h"
#include "cql/types/arena.h"
#include "cql/types/time_parse.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
		return address_parse(text, length, value);
	case TYPE_PREFIX:
		return prefix_parse(text, length, value);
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
