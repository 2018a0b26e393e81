/* One value as a file has it, and how it becomes a value of its column's type. */
#pragma once

#include <string.h>

#include "cql/types/digits.h"
#include "cql/types/error.h"
#include "cql/types/time_parse.h"
#include "cql/types/value.h"
#include "userspace/input/rows/date_parse.h"

enum field_form {
	FIELD_ABSENT,
	FIELD_WHOLE,   /* `digits` is its value */
	FIELD_DECIMAL, /* `digits` is its value times 10 to the `scale` */
	FIELD_TEXT,    /* anything else */
	FIELD_STRING,  /* likewise, but in JSON's quotes, so it is not a number */
};

enum { FIELD_DIGIT_LIMIT = 19 /* they fit in 64 unsigned bits */, FIELD_SECOND_DIGITS = 9 };

static const int64_t field_powers[FIELD_DIGIT_LIMIT] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	10000000000,
	100000000000,
	1000000000000,
	10000000000000,
	100000000000000,
	1000000000000000,
	10000000000000000,
	100000000000000000,
	1000000000000000000,
};

/* Zeroed, it is absent. */
struct input_field {
	const char *bytes;
	int64_t digits;
	uint32_t length;
	uint8_t form; /* enum field_form */
	uint8_t scale;
};

/* How a column is written. */
struct column_format {
	enum type type;
	bool semicolons;       /* a comma may be a decimal mark, and a point may stand between thousands */
	char decimal_mark;     /* 0 if the values do not show it */
	enum date_order order; /* DATE_ORDERS if the values do not show it */
	bool seconds;          /* a number such as 20260115 is seconds and no date, as others beside it are */
};

/* A TEXT borrows the field's bytes. The error is the cause alone, with the value and perhaps a fix. */
bool field_convert_text(const struct input_field *field, const struct column_format *format, struct value *value,
			struct error *error);
/* Whether it is one of the ways to write NULL in a column that is not TEXT. It is trimmed. */
bool field_means_null(const struct input_field *field);
/* Whether it is the word, in any case. */
bool field_is(const struct input_field *field, const char *word);
/* Whether it is an address or a prefix. */
bool field_is_network(const struct input_field *field);
/* Whether it is UTF-8 with no NUL. */
bool field_is_text(const struct input_field *field);

static inline struct input_field field_of(enum field_form form, const char *bytes, size_t length)
{
	return (struct input_field){ .bytes = bytes, .length = (uint32_t)length, .form = form };
}

/* The same in place. Copying a whole field that was only just put together stalls the CPU. */
static inline void field_set(struct input_field *field, enum field_form form, const char *bytes, size_t length)
{
	field->bytes = bytes;
	field->length = (uint32_t)length;
	field->form = form;
}

static inline bool field_is_blank(char byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Without the blanks around it. */
static inline struct input_field field_trimmed(struct input_field field)
{
	for (; field.length && field_is_blank(*field.bytes); field.length--)
		field.bytes++;
	while (field.length && field_is_blank(field.bytes[field.length - 1]))
		field.length--;
	return field;
}

static inline bool field_has_digits(const struct input_field *field)
{
	return field->form == FIELD_WHOLE || field->form == FIELD_DECIMAL;
}

/* Appends the digits that stand here to `digits`, which may wrap around, and returns their end. */
static inline const char *field_take_digits(const char *at, uint64_t *digits)
{
	for (unsigned count; (count = word_count_digits(word_at(at)));) {
		*digits = *digits * (uint64_t)field_powers[count] + word_read_digits(word_at(at), count);
		at += count;
		if (count < WORD_BYTES)
			break;
	}
	return at;
}

/* Makes a FIELD_TEXT a FIELD_WHOLE if it is a plain whole number; or, with `points`, a FIELD_DECIMAL if it is a plain
 * number with a point. Eight bytes must be readable past the end of its digits, as in a text reader. */
static inline __attribute__((always_inline)) void field_find_number(struct input_field *field, bool points)
{
	uint64_t digits = 0;
	const char *first = field->bytes, *at = field_take_digits(first, &digits);

	/* Looking for the sign first would make each field wait for one more load. */
	if (at == first && *at == '-')
		at = field_take_digits(++first, &digits);

	size_t count = (size_t)(at - first), scale = 0;

	if (!count || ((*first == '0') & (count > 1)))
		return;
	if (*at == '.' && points) {
		const char *point = at;

		at = field_take_digits(point + 1, &digits);
		scale = (size_t)(at - point - 1);
		if (!scale)
			return;
	}
	if (at != field->bytes + field->length || count + scale > FIELD_DIGIT_LIMIT || digits > INT64_MAX)
		return;
	field->digits = first == field->bytes ? (int64_t)digits : -(int64_t)digits;
	field->form = scale ? FIELD_DECIMAL : FIELD_WHOLE;
	field->scale = (uint8_t)scale;
}

/* The double that is nearest to the quotient. Neither is 0, and the divisor is positive. */
double field_divide_exactly(int64_t dividend, int64_t divisor);

/* The common case, for a FIELD_WHOLE or FIELD_DECIMAL, whose digits the reader has already. It sets an INT, a TIME or
 * the bits of a FLOAT. False if field_convert_text is needed after all. */
static inline bool field_convert_digits(const struct input_field *field, enum type type, int64_t *value)
{
	if (type == TYPE_INT) {
		*value = field->digits;
		return !field->scale;
	}
	if (type == TYPE_TIME)
		return field->scale <= FIELD_SECOND_DIGITS && (field->scale || !time_looks_compact(field->digits)) &&
		       !__builtin_mul_overflow(field->digits, field_powers[FIELD_SECOND_DIGITS - field->scale], value);
	if (type != TYPE_FLOAT)
		return false;

	/* While both numbers are exact as doubles, the quotient is rounded correctly. */
	double real = field->digits < INT64_C(1) << 53 && field->digits > -(INT64_C(1) << 53)
			      ? (double)field->digits / (double)field_powers[field->scale]
			      : field_divide_exactly(field->digits, field_powers[field->scale]);

	memcpy(value, &real, sizeof real);
	return true;
}
