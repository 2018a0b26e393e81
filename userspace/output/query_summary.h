/* Condenses a query's text, for a cell of a table. */
#pragma once

#include <stddef.h>

/* The same query on one line, without its comments. The caller frees it; NULL if out of memory. */
char *condense_query(const char *text, size_t length);
