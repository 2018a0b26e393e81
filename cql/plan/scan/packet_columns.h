/* The columns of `packets`. */
#pragma once

#include "cql/plan/scan/lowered_expr.h"

/* In the scan a TEXT column is a number. It can be grouped by, but not computed with. */
enum text_coding { CODING_NONE, CODING_IFACE, CODING_DIRECTION };

enum { IFACE_NAME_LIMIT = 255 }; /* bytes; a capture can give far longer names than the kernel */

struct column {
	const char *name, *alias;
	enum type type;
	enum unit unit;
	struct field field;
	struct field present; /* the flag that says it is not NULL; of no width if it never is NULL */
	int64_t high;         /* its largest value; for a TCP flag, its bit */
	enum text_coding coding;
	/* Its terms, if it is not just `field`; else NULL. */
	struct lowered (*lower)(struct arena *arena, const struct column *column);
	const char *meaning;
	bool quantity; /* an INT with no unit whose ranges mean something, as those of a port or a VLAN id do not */

	/* The rest is for the column of a source in FROM. Of the above, that has only a name, type, unit and coding. */
	size_t source; /* from 1 */
	size_t place;
	bool hidden; /* from `*` */
	/* In a longest-prefix join's table: the lookup that replaces it, and the flag to set if it is used. */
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
