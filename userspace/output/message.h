/* Prints errors and notices for people, with any control characters escaped. */
#pragma once

#include <stdio.h>

#include "cql/types/error.h"

/* "pktql: MESSAGE", under the running program's name. */
void message_print(FILE *file, const char *message);
/* A located error is followed by its line of `query`, cut to fit, and a caret under the place. */
void message_print_error(FILE *file, const struct error *error, const char *query, size_t length);
