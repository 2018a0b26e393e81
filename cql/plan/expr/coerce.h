/* The conversions that need no CAST. Each refuses the query if the value cannot be converted. */
#pragma once

#include "cql/plan/expr/expr.h"

static inline bool type_is_number(enum type type)
{
	return type == TYPE_INT || type == TYPE_FLOAT;
}

static inline bool type_is_address(enum type type)
{
	return type == TYPE_IP || type == TYPE_PREFIX;
}

/* `user` names what needs it, for the message. NULL takes any type; quoted text is read as the type; BOOL is 0 or 1; an
 * INT widens to FLOAT and an IP to PREFIX; a number is a TIME in seconds since the epoch. */
const struct expr *coerce(struct compiler *compiler, const struct expr *expr, enum type type, const char *user);
const struct expr *coerce_condition(struct compiler *compiler, const struct expr *expr, const char *user);
/* To INT, unless it is a FLOAT. */
const struct expr *coerce_number(struct compiler *compiler, const struct expr *expr, const char *user);
/* To IP, unless it is a PREFIX. */
const struct expr *coerce_address(struct compiler *compiler, const struct expr *expr, const char *user);
/* Brings values to one type, and returns it. To be compared, INT may stay beside FLOAT, and IP beside PREFIX. */
enum type coerce_alike(struct compiler *compiler, const struct expr **exprs, size_t count, bool to_compare);
/* The unit that values share, not counting bare constants. */
enum unit common_unit(const struct expr *const *exprs, size_t count);

/* Quoted text as a constant of the type. */
const struct expr *coerce_literal(struct compiler *compiler, const struct expr *text, enum type type);
/* An explicit CAST. */
const struct expr *coerce_cast(struct compiler *compiler, struct span span, const struct expr *expr, enum type type);
