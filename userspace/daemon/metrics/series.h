/* Chooses the rows of a query's latest answer that become Prometheus series, and remembers when each last changed. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "userspace/daemon/config.h"
#include "userspace/daemon/health.h"

/* So many rows of an answer are considered for each series allowed. The rest are left out unseen, which bounds a
 * scrape's work. */
enum { SERIES_CANDIDATES = 100 };

/* Start with a hash table that has only its seed and budget. */
struct series {
	struct hash_table rows; /* keyed by their labels as they are written: `a="1",b="2"` */
	struct tick tick;       /* of the answer, if `answered` */
	bool answered;
	size_t shown, omitted; /* label sets */
	double error;          /* the largest among those shown, or NaN if no bound holds for them all */
};

/* Whether the column gives a metric. */
bool series_measures(const struct heading_column *column);

/* `now` is ns on any steady clock. */
bool series_update(struct series *series, const struct query_health *query, const struct config *config, int64_t now,
		   struct error *error);
/* The value in the nth column that gives a metric. False if it is NULL, or the row is left out. */
bool series_value(const struct entry *row, size_t nth, double *value);
/* Gives back what the next update will not need. */
void series_rest(struct series *series, const struct heading *heading);

/* Appends text as it must stand between a label's quotes. */
bool series_escape(struct buffer *to, const char *text, size_t length, struct budget *budget, struct error *error);
