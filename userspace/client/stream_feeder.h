/* Reads rows with no privilege, and sends them to a stream in the daemon. */
#pragma once

#include <signal.h>

#include "cql/types/error.h"

struct feeder;

/* Asks the daemon for the columns of the stream `name`, and opens the file, which is stdin for "-". */
struct feeder *feeder_open(const char *runtime_dir, const char *name, const char *path, struct notices *notices,
			   struct error *error);
/* Until the file ends or `stop` is set. ERROR_INCOMPLETE if bad rows were left out. */
bool feeder_run(struct feeder *feeder, const volatile sig_atomic_t *stop, struct error *error);
/* Takes NULL too. */
void feeder_close(struct feeder *feeder);
