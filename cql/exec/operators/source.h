/* Where rows enter a circuit. A row whose time has not come waits here, so that no other operator sees it early. */
#pragma once

#include "cql/exec/scheduler.h"

/* The time of the earliest rows that wait in any source, or INT64_MAX. */
int64_t sources_first_waiting(const struct scheduler *scheduler);
/* Lets in the rows whose time has come. It starts a visit. */
bool sources_release(struct scheduler *scheduler);
