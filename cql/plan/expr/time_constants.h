/* Constants as times, and which day a time of day such as '06:56' is on.
 *
 * Over files it is the day of their rows, live it is today, and over stored answers it is the latest one so far, or
 * today's if it follows another time of today in the text. */
#pragma once

#include "cql/plan/expr/expr.h"

/* Quoted text as a TIME. */
const struct expr *time_constant_read(struct compiler *compiler, const struct expr *text);
/* Reads the two ends of a range if both are times of day, so that it runs forwards. Leaves any others as they are. */
void time_constant_read_range(struct compiler *compiler, const struct expr **from, const struct expr **to);
/* A number that stands where a time is needed: a date such as 20260115 as a TIME, and any other as it is. */
const struct expr *time_constant_from_number(struct compiler *compiler, const struct expr *number);
