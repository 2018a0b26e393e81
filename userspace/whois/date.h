/* Parses dates in the many formats that registries use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives ns since the epoch. A time with no known zone is in UTC. */
bool whois_date_read(const char *text, int64_t *moment);
