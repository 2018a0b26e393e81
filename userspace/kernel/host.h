/* Whether this process, on this kernel, can count packets exactly. */
#pragma once

#include "cql/types/error.h"

/* Fails with ERROR_UNAVAILABLE, naming what is missing and the remedy. Takes microseconds. */
bool host_check(struct error *error);
