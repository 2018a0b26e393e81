/* The names of IP protocols. They are built in, so that a query means the same on every host. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct protocol {
	const char *name; /* lower case */
	uint8_t number;
};

/* Ends with a NULL name. A number's usual name comes before its others. */
extern const struct protocol protocols[];

/* Ignores case. Returns -1 for an unknown name. */
int protocol_number(const char *name, size_t length);
/* NULL if it has none. */
const char *protocol_name(int64_t number);
