/* The daemon reads a time that has no zone in the daemon's zone. So a client with TZ set converts such times to UTC. */
#pragma once

#include "cql/plan/plan.h"

/* The plan's text with each of them replaced, or NULL if memory ran out. The caller frees it. A view keeps `today` and
 * times of day, which are fixed only when a query uses it. */
char *local_times_write_out(const struct plan *plan);
