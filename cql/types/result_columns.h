/* The heading of an answer, which describes its columns. */
#pragma once

#include "cql/types/value.h"

enum role {
	ROLE_KEY,     /* it has no aggregate in it */
	ROLE_GAUGE,   /* an aggregate that can rise and fall */
	ROLE_COUNTER, /* a count or sum since the query began, which never falls */
};

struct heading_column {
	const char *name;
	enum type type;
	enum unit unit;
	enum role role;
	bool doubled; /* it comes from GROUP BY host or port, so a total over all rows counts each packet twice */
};

struct heading {
	const struct heading_column *columns;
	size_t count;
	bool windowed; /* window_start and window_end come first */
	bool graded;   /* quality and error come last */
	bool streamed; /* plain rows: all the answers together form one list */
	bool events;   /* the rows are an alert's events */
};

/* The columns that an alert's events start with. */
enum { EVENT_ID, EVENT_ALERT, EVENT_STATE, EVENT_TIME, EVENT_COLUMNS };
