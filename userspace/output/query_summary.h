/* A query's text for a cell of a table. */
#pragma once

#include <stddef.h>

/* The same query on one line, without its comments. For free(); NULL without memory. */
char *condense_query(const char *text, size_t length);
