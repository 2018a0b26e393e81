/* The columns of `packets`. */
#pragma once

#include "cql/plan/scan/lowered_expr.h"

/* A TEXT column is a number in the lower half, which can group by it but not compute with it. */
enum coding { CODING_NONE, CODING_IFACE, CODING_DIRECTION };

enum { IFACE_NAME_LIMIT = 255 }; /* bytes; a capture can give far longer names than the kernel */

struct column {
	const char *name, *alias;
	enum type type;
	enum unit unit;
	struct field field;
	struct field present; /* not 0 where the column is not NULL; no width if it never is */
	int64_t high;         /* the largest value, or the bit that a flag is */
	enum coding coding;
	/* Only if it is more than its field. */
	struct lowered (*lower)(struct arena *arena, const struct column *column);
	const char *meaning;
	bool quantity; /* an INT with no unit whose ranges mean something, as those of a port or a VLAN id do not */

	/* In a column of a FROM, which has none of the above but its name, type, unit and coding. */
	size_t source; /* from 1 */
	size_t place;
	bool hidden; /* from `*` */
	/* In a table that is joined by its longest prefix: what it is, and what to set if it is used. */
	const struct expr *stands_for;
	bool *wanted;
};

/* A name for either end of a packet. */
struct end_column {
	const char *name, *source, *destination;
	const char *meaning;
};

/* Both end with a NULL name. */
extern const struct column packet_columns[];
extern const struct end_column end_columns[];

/* By name or alias, in any case; NULL if there is none. */
const struct column *column_named(const char *name);
const struct end_column *end_column_named(const char *name);
struct lowered column_lower(struct arena *arena, const struct column *column);
