/* What an answer's columns are. */
#pragma once

#include "cql/types/value.h"

enum role {
	ROLE_KEY,     /* it holds no aggregate */
	ROLE_GAUGE,   /* it does */
	ROLE_COUNTER, /* a count or sum since the query began, which never falls */
};

struct heading_column {
	const char *name;
	enum type type;
	enum unit unit;
	enum role role;
	bool doubled; /* it is from groups of host or port, so over all rows it takes a packet at each end */
};

struct heading {
	const struct heading_column *columns;
	size_t count;
	bool windowed; /* window_start and window_end come first */
	bool graded;   /* quality and error come last */
	bool streamed; /* plain rows: all ticks together are one list */
	bool events;   /* of an alert */
};

/* The columns that an alert's events start with. */
enum { EVENT_ID, EVENT_ALERT, EVENT_STATE, EVENT_TIME, EVENT_COLUMNS };
