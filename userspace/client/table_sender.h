/* Parses a table's file for the daemon, in a process that has no capabilities. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* The file is on stdin, and `path` only names it in messages. The rows, or the error, go to `output`. */
bool table_sender_run(const char *name, const char *path, FILE *output);
