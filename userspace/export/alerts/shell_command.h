/* Runs a user's shell command with data on its standard input. The data is never part of the command line. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Succeeds on exit status 0. After `timeout` ns its process group is killed. No error quotes the command. */
bool shell_run(const char *command, const char *input, size_t size, int64_t timeout, struct error *error);
