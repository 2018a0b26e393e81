/* Condenses a query's text, for a cell of a table. */
#pragma once

#include <stddef.h>

/* The same query on one line, without its comments. The caller frees it; NULL if out of memory. */
char *query_summary(const char *text, size_t length);
