/* Parses dates as files write them. Unlike a typed time, none depends on the clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How to read 01/02/2024 and 01-02-2024. */
enum stamp_order { STAMP_DAY_FIRST, STAMP_MONTH_FIRST, STAMP_ORDERS };

/* 2024-01-31, 2024/01/31, 31.01.2024, 31/01/2024, 31 Jan 2024 or Jan 31, 2024; perhaps with a weekday before it, and a
 * time and a zone after it. Gives ns since the epoch, dropping finer digits. With no zone it is in UTC. */
bool stamp_read(const char *text, size_t length, enum stamp_order order, int64_t *moment);
/* The same, but with no zone it is local, as a time in a query is. */
bool stamp_read_local(const char *text, size_t length, enum stamp_order order, int64_t *moment);
