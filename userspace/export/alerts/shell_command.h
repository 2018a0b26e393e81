/* Runs a user's shell command on some input. The input is never part of what the shell reads as a command. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Succeeds on exit status 0. After `timeout` ns its process group is killed. No error quotes the command. */
bool shell_run(const char *command, const char *input, size_t size, int64_t timeout, struct error *error);
