/* The stretches of a name's past of which the store has no answers, although there may have been traffic. */
#pragma once

#include "userspace/store/database.h"
#include "userspace/store/write/commit_batch.h"

/* Which definitions count as the name's: all, unless one of the others is set. */
struct lineage {
	const char *name;
	const struct buffer *heading;
	int64_t id;
};

/* For a statement whose first arguments are LINEAGE_ARGUMENTS. */
#define LINEAGE_SQL                                                                                                    \
	"WITH own AS (SELECT id, made, ended, expired FROM queries"                                                    \
	" WHERE name = ?1 AND heading = ifnull(?2, heading) AND ?3 IN (0, id))"
#define LINEAGE_ARGUMENTS(lineage)                                                                                     \
	SQL_TEXT((lineage)->name),                                                                                     \
		SQL_BLOB((lineage)->heading ? (lineage)->heading->bytes : NULL,                                        \
			 (lineage)->heading ? (lineage)->heading->size : 0),                                           \
		SQL_INTEGER((lineage)->id)

/* Within a transaction. Joins a gap of the same query and reason that it touches. */
bool gaps_add(struct database *database, const struct stored_gap *gap, struct error *error);

struct gaps_visitor {
	bool (*visit)(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error);
};

/* Recorded gaps, and the times between definitions, that overlap the time from `from` up to `to`, by their starts. No
 * transaction is open during a visit. */
bool gaps_each(struct database *database, const struct lineage *lineage, int64_t from, int64_t to,
	       struct gaps_visitor *visitor, struct error *error);

struct extent {
	bool exists;
	int64_t made;    /* the first definition */
	int64_t expired; /* answers up to this have, or 0 */
	int64_t known;   /* the daemon has watched for it up to this, or 0 */
	int64_t newest;  /* the end of the last answer, or INT64_MIN */
	int64_t quiet;   /* the end of the last window with no row, or 0 */
	int64_t gap_end; /* the end of the last gap of its own, or 0 */
	uint64_t batch;  /* the highest of any name's answers */
	bool ended;
};

bool gaps_extent(struct database *database, const struct lineage *lineage, struct extent *extent, struct error *error);
