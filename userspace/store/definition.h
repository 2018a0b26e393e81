/* Functions of a stored definition's text. They are also registered as SQL functions, under the same names. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The checksum of a query's text and heading. */
int64_t definition_sum(const char *text, const uint8_t *heading, size_t size);
/* Whether it defines a view or a stream. Those are stored with their columns, but have neither answers nor state. */
bool definition_is_view(const char *text);

/* Registers the two functions with a connection. False if out of memory. */
bool definition_add_functions(sqlite3 *connection);
