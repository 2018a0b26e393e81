/* Finds a column's type, and how its numbers and dates are written, from its values. */
#pragma once

#include "cql/types/time_parse.h"
#include "userspace/input/rows/field_value.h"

enum value_shape {
	SHAPE_NULL = FIELD_ABSENT,
	SHAPE_WHOLE = FIELD_WHOLE,
	SHAPE_DECIMAL = FIELD_DECIMAL, /* which shows that the mark is a point */
	SHAPE_REAL,
	SHAPE_POINTED, /* 1.234 beside semicolons */
	SHAPE_COMMAED, /* 1,234 */
	SHAPE_PADDED,  /* 007 */
	SHAPE_HUGE,    /* a whole number beyond 64 bits */
	SHAPE_QUOTED,  /* a number in a JSON string, counted under its own shape too */
	SHAPE_BOOL,
	SHAPE_DATE,
	SHAPE_IP,
	SHAPE_PREFIX,
	SHAPE_MAC,
	SHAPE_PLACEHOLDER, /* n/a, NaN, #DIV/0!: no value of any type, but no sign of a TEXT column either */
	SHAPE_TEXT,
	SHAPES,
};

/* Of one column. Zeroed, it has seen nothing. */
struct type_inference {
	uint64_t shapes[SHAPES];
	bool point, comma;        /* some value can have only this decimal mark */
	bool orders[DATE_ORDERS]; /* some date can have only this order */
	bool seconds;             /* some number cannot be a date such as 20260115 */
};

void type_inference_add_text(struct type_inference *type_inference, const struct input_field *field, bool semicolons);

static inline void type_inference_add(struct type_inference *type_inference, const struct input_field *field,
				      bool semicolons)
{
	if (!type_inference->seconds && field_has_digits(field))
		type_inference->seconds = field->scale || !time_looks_compact(field->digits);
	if (field->form <= FIELD_DECIMAL)
		type_inference->shapes[field->form]++;
	else
		type_inference_add_text(type_inference, field, semicolons);
}

/* Adds what another has seen. */
void type_inference_merge(struct type_inference *to, const struct type_inference *from);

/* Whether it has a number, such as 1,234, whose value depends on which mark is the decimal one. */
static inline bool type_inference_needs_mark(const struct type_inference *type_inference)
{
	return type_inference->shapes[SHAPE_POINTED] || type_inference->shapes[SHAPE_COMMAED];
}

/* Whether, besides, only the other columns can show that. */
bool type_inference_needs_usual_mark(const struct type_inference *type_inference);
/* The decimal mark that all the columns agree on, or 0. */
char type_inference_decimal_mark(const struct type_inference *inferences, size_t count);
/* `usual_mark` serves if the column shows none. The type is TYPE_NULL if it has no values. */
struct column_format type_inference_format(const struct type_inference *type_inference, bool semicolons,
					   char usual_mark);
/* Whether a column that is named as a network can be one. */
bool type_inference_allows_network(const struct type_inference *type_inference);
/* Whether a column that is named as a time can be one. */
bool type_inference_allows_time(const struct type_inference *type_inference);
