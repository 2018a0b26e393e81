/* The columns of a stream or table that comes from outside. */
#pragma once

#include "cql/types/value.h"

enum { SCHEMA_COLUMN_LIMIT = 4096, SCHEMA_TEXT_LIMIT = 1 << 20 /* bytes of one TEXT value, which holds no NUL */ };

struct schema_column {
	const char *name;
	enum type type;
	const char *path; /* XPath, or NULL */
	enum unit unit;
	bool measure; /* for a stored query: the column is an aggregate */
};

struct schema {
	const char *name;
	const struct schema_column *columns;
	size_t count;
	const char *element; /* the XML element that holds each row, or NULL */
	bool table;
	/* It is a table given as changes: its first two columns are a TIME, and a TEXT that is "+" or "-". */
	bool change_log;
	/* It is a registered query's stored answers. Its columns are a time, if the answers have none; then the query's
	 * own, from `first_stored` on; and then the extras below. */
	bool stored;
	size_t first_stored;
	/* IPv6 prefixes of at most 96 bits that embed IPv4: for an address within one, the next 32 bits are looked up
	 * as an IPv4 address. */
	const struct value *aliases;
	size_t alias_count;
};

/* The extra columns of stored answers. A query can name them, but `*` leaves them out. */
enum { STORED_START, STORED_END, STORED_QUALITY, STORED_ERROR, STORED_EXTRAS };

/* The index of a stream's or change log's time column: the first TIME column called ts, else time, else timestamp,
 * ignoring case. Returns `count` if there is none. */
size_t schema_time(const struct schema *schema);
