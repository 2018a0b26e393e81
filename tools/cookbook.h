/* The queries in tools/cookbook/, from which the Makefile generates this module's source. */
#pragma once

#include <stddef.h>

struct cookbook_entry {
	const char *name;    /* of its file, without .cql */
	const char *purpose; /* the comment that is the file's first line */
	const char *query;   /* the other lines */
};

/* In the order of their names. */
extern const struct cookbook_entry cookbook_entries[];
extern const size_t cookbook_count;
