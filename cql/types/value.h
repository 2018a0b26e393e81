/* The language's types and values: how they compare, and how they are printed and parsed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum type { TYPE_NULL, TYPE_INT, TYPE_FLOAT, TYPE_BOOL, TYPE_TEXT, TYPE_TIME, TYPE_IP, TYPE_PREFIX, TYPE_MAC };

/* What a number measures. It affects only how a table shows it, and which names, such as `tcp`, it can be compared
 * with. */
enum unit {
	UNIT_NONE,
	UNIT_COUNT,
	UNIT_BYTES,
	UNIT_BITS_PER_SECOND,
	UNIT_PER_SECOND,
	UNIT_SECONDS,
	UNIT_PROTOCOL,
	UNIT_ETHER_TYPE,
	UNIT_TCP_FLAGS,
};

/* A zeroed value is NULL. A FLOAT is always finite. */
struct value {
	union {
		int64_t integer; /* INT; BOOL as 0 or 1; TIME in ns since the epoch; MAC with its first byte highest */
		double real;
		struct {
			const char *bytes; /* not owned, and not NUL-terminated */
			size_t length;
		} text;
		uint8_t address[16]; /* IPv4 takes the first four; bytes past the address or prefix are zero */
	};
	uint8_t type; /* enum type */
	bool ipv6;
	uint8_t bits; /* a PREFIX's length; 32 or 128 for an IP */
};

/* Room for the text of any value but a TEXT, with its NUL. */
enum { VALUE_TEXT_SIZE = 64 };

static inline struct value value_integer(enum type type, int64_t integer)
{
	return (struct value){ .type = type, .integer = integer };
}

static inline struct value value_real(double real)
{
	return (struct value){ .type = TYPE_FLOAT, .real = real };
}

static inline struct value value_text(const char *bytes, size_t length)
{
	return (struct value){ .type = TYPE_TEXT, .text = { .bytes = bytes, .length = length } };
}

/* A TEXT value, or a NULL value for a NULL pointer. */
static inline struct value value_string(const char *string)
{
	return string ? value_text(string, strlen(string)) : (struct value){ 0 };
}

/* An INT or FLOAT, as a double. */
static inline double value_number(const struct value *value)
{
	return value->type == TYPE_FLOAT ? value->real : (double)value->integer;
}

static inline bool value_is_true(const struct value *value)
{
	return value->type == TYPE_BOOL && value->integer;
}

/* In capitals, as the language spells it. */
const char *type_name(enum type type);
/* Finds a type by its name or by another SQL dialect's name for it, ignoring case. TYPE_NULL if there is none. */
enum type type_named(const char *name, size_t length);

/* Returns negative, zero or positive. Both must have the same type, except that INT and FLOAT compare exactly, and NULL
 * sorts before everything. Text compares by bytes, IPv4 sorts before IPv6, and prefixes sort by address and then
 * length. */
int value_compare(const struct value *a, const struct value *b);

/* Writes the canonical text, with a NUL, and returns its length. Not for TEXT; NULL is empty. A FLOAT is the shortest
 * text that reads back the same, with no exponent from 1e-6 to 1e21. A TIME is RFC 3339 in UTC, with 0, 3, 6 or 9
 * decimals. */
size_t value_format(const struct value *value, char text[VALUE_TEXT_SIZE]);

static inline const char *time_text(int64_t time, char text[VALUE_TEXT_SIZE])
{
	value_format(&(struct value){ .type = TYPE_TIME, .integer = time }, text);
	return text;
}

/* Parses all of `text`, ignoring white space around it, as any type but TEXT or TIME (see time_parse.h). A PREFIX loses
 * its host bits, and may be a bare address. */
bool value_parse(enum type type, const char *text, size_t length, struct value *value);

/* The network of `bits` bits that contains an IP or PREFIX. `bits` is limited to the value's own length. */
struct value value_network(const struct value *address, unsigned bits);
/* Whether an IP or PREFIX lies within another; never across families. */
bool value_within(const struct value *inner, const struct value *outer);
