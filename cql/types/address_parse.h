/* Parses IP addresses. It takes what inet_pton takes, but needs no copy with a NUL and is several times as fast, which
 * matters in a file with two addresses in each row. */
#pragma once

#include "cql/types/value.h"

/* All of `text` must be the address. After a failure `value` may hold anything. */
bool address_parse(const char *text, size_t length, struct value *value);
/* The same for an address with or without a `/` and a length. It loses its host bits. */
bool prefix_parse(const char *text, size_t length, struct value *value);
