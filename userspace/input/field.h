/* One value as a file has it, and how it becomes a value of its column's type. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/value.h"
#include "userspace/input/stamp.h"

enum field_form {
	FIELD_ABSENT,
	FIELD_WHOLE,   /* `digits` is its value */
	FIELD_DECIMAL, /* `digits` is its value times 10 to the `scale` */
	FIELD_TEXT,    /* anything else */
	FIELD_STRING,  /* the same, but JSON's quotes say that it is no number */
};

enum { FIELD_DIGIT_LIMIT = 19 }; /* they fit in 64 unsigned bits */

/* Zeroed, it is absent. */
struct field {
	const char *bytes;
	int64_t digits;
	uint32_t length;
	uint8_t form; /* enum field_form */
	uint8_t scale;
};

/* How a column is written. */
struct spelling {
	enum type type;
	bool semicolons;        /* a comma may be a decimal mark, and a point may stand between thousands */
	char decimal_mark;      /* 0 if the values do not show it */
	enum stamp_order order; /* STAMP_ORDERS likewise */
};

/* A TEXT borrows the field's bytes. The error is the cause alone, with the value and perhaps a fix. */
bool field_convert(const struct field *field, const struct spelling *spelling, struct value *value,
		   struct error *error);
/* Without the blanks around it. */
struct field field_trimmed(struct field field);
/* Whether it is one of the ways to write NULL in a column that is not TEXT. It is trimmed. */
bool field_means_null(const struct field *field);
/* Whether it is the word, in any case. */
bool field_is(const struct field *field, const char *word);
/* Whether it is UTF-8 with no NUL. */
bool field_is_text(const struct field *field);

static inline struct field field_of(enum field_form form, const char *bytes, size_t length)
{
	return (struct field){ .bytes = bytes, .length = (uint32_t)length, .form = form };
}
