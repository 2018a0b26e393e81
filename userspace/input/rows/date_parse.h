/* Parses dates as files write them. Unlike a typed time, none depends on the clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How to read 01/02/2024 and 01-02-2024. */
enum date_order { DATE_DAY_FIRST, DATE_MONTH_FIRST, DATE_ORDERS };

/* What a text means in each order. Most dates mean the same in both. */
struct date_readings {
	bool valid[DATE_ORDERS];
	int64_t moments[DATE_ORDERS]; /* ns since the epoch */
};

/* 2024-01-31, 2024/01/31, 31.01.2024, 31/01/2024, 31 Jan 2024 or Jan 31, 2024; perhaps with a weekday before it, and a
 * time and a zone after it. Digits past the nanosecond are dropped. With no zone it is local, as a time in a query is.
 * False if it is valid in neither order. */
bool date_parse_local(const char *text, size_t length, struct date_readings *readings);
/* The same in one order, but with no zone it is in UTC. */
bool date_parse(const char *text, size_t length, enum date_order order, int64_t *moment);

static inline bool date_readings_agree(const struct date_readings *readings)
{
	return readings->valid[DATE_DAY_FIRST] && readings->valid[DATE_MONTH_FIRST] &&
	       readings->moments[DATE_DAY_FIRST] == readings->moments[DATE_MONTH_FIRST];
}
