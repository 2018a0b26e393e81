/* Finds a column's type and spelling from its values. */
#pragma once

#include "cql/types/time_parse.h"
#include "userspace/input/rows/field_value.h"

enum shape {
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
	SHAPE_EXCUSE, /* n/a, NaN, #DIV/0!: no value of any type, but no sign of a TEXT column either */
	SHAPE_TEXT,
	SHAPES,
};

/* Of one column. Zeroed, it has seen nothing. */
struct survey {
	uint64_t shapes[SHAPES];
	bool point, comma;         /* some value can have only this decimal mark */
	bool orders[STAMP_ORDERS]; /* some date can have only this order */
	bool seconds;              /* some number cannot be a date such as 20260115 */
};

void survey_add_text(struct survey *survey, const struct field *field, bool semicolons);

/* For a field that is FIELD_WHOLE or FIELD_DECIMAL; its shape is not counted. */
static inline void survey_note_number(struct survey *survey, const struct field *field)
{
	survey->seconds = survey->seconds || field->scale || !moment_looks_compact(field->digits);
}

static inline void survey_add(struct survey *survey, const struct field *field, bool semicolons)
{
	if (field->form == FIELD_WHOLE || field->form == FIELD_DECIMAL)
		survey_note_number(survey, field);
	if (field->form <= FIELD_DECIMAL)
		survey->shapes[field->form]++;
	else
		survey_add_text(survey, field, semicolons);
}

/* The decimal mark that all the columns agree on, or 0. */
char survey_decimal_mark(const struct survey *surveys, size_t count);
/* `usual_mark` serves if the column shows none. The type is TYPE_NULL if it has no values. */
struct spelling survey_spelling(const struct survey *survey, bool semicolons, char usual_mark);
/* Whether a column that is named as a network can be one. */
bool survey_allows_network(const struct survey *survey);
/* Whether a column that is named as a time can be one. */
bool survey_allows_time(const struct survey *survey);
