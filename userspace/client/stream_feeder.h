/* Reads rows with no privilege, and sends them to a stream in the daemon. */
#pragma once

#include "cql/types/error.h"

/* Until the end of the file, which is stdin for "-", or a signal. ERROR_INCOMPLETE if bad rows were left out. */
bool feeder_run(const char *runtime_dir, const char *name, const char *path, struct notices *notices,
		struct error *error);
