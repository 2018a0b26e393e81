/* Records which columns of packets a query tests or counts, so that a capture that lacks one can be reported. */
#pragma once

#include "cql/plan/resolve/bind.h"

/* Notes the columns among the operands of a call; or with no function, the argument of a COUNT. */
void column_use_note(const struct scope *scope, const struct function *function, const struct exprs *operands);

/* A column's bit in struct column_use. */
static inline uint64_t column_use_bit(const struct column *column)
{
	return UINT64_C(1) << (column - packet_columns);
}
/* The column_use_bit of the column of packets that the expression is, or 0. */
uint64_t column_use_bit_of(const struct scope *scope, const struct expr *expr);
