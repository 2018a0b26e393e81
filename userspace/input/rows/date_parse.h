/* Parses dates as files write them. Unlike a typed time, none depends on the clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How to read 01/02/2024 and 01-02-2024. */
enum date_order { DATE_DAY_FIRST, DATE_MONTH_FIRST, DATE_ORDERS };

/* 2024-01-31, 2024/01/31, 31.01.2024, 31/01/2024, 31 Jan 2024 or Jan 31, 2024; perhaps with a weekday before it, and a
 * time and a zone after it. Gives ns since the epoch, dropping finer digits. With no zone it is in UTC. */
bool date_parse(const char *text, size_t length, enum date_order order, int64_t *moment);
/* The same, but with no zone it is local, as a time in a query is. */
bool date_parse_local(const char *text, size_t length, enum date_order order, int64_t *moment);
