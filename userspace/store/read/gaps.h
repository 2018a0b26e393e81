/* Gaps: the periods in a query name's past for which the store has no answers, although there may have been traffic. */
#pragma once

#include "userspace/store/database.h"
#include "userspace/store/write/commit_batch.h"

/* Selects the definitions of a name: all of them, those with `heading`, or the one with `id`. */
struct definition_selector {
	const char *name;
	const struct buffer *heading;
	int64_t id;
};

/* Defines the table `own`, of the selected definitions. The statement's first arguments must be SELECTOR_ARGUMENTS. */
#define SELECTOR_SQL                                                                                                   \
	"WITH own AS (SELECT id, made, ended, expired FROM queries"                                                    \
	" WHERE name = ?1 AND heading = ifnull(?2, heading) AND ?3 IN (0, id))"
#define SELECTOR_ARGUMENTS(selector)                                                                                   \
	SQL_TEXT((selector)->name),                                                                                    \
		SQL_BLOB((selector)->heading ? (selector)->heading->bytes : NULL,                                      \
			 (selector)->heading ? (selector)->heading->size : 0),                                         \
		SQL_INTEGER((selector)->id)

/* Call it within a transaction. The gap is merged with any of the same query and reason that it touches. */
bool gaps_add(struct database *database, const struct stored_gap *gap, struct error *error);

struct gaps_visitor {
	bool (*visit)(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error);
};

/* Visits the recorded gaps, and the periods between definitions, that overlap the time from `from` up to `to`, in order
 * of their starts. No transaction is open during a visit. */
bool gaps_each(struct database *database, const struct definition_selector *selector, int64_t from, int64_t to,
	       struct gaps_visitor *visitor, struct error *error);

struct history_extent {
	bool exists;
	int64_t made;    /* when the first definition was made */
	int64_t expired; /* answers up to this time have expired; or 0 */
	int64_t known;   /* the daemon has run the query up to this time; or 0 */
	int64_t newest;  /* the end of the last answer, or INT64_MIN */
	int64_t quiet;   /* the end of the last window with no row, or 0 */
	int64_t gap_end; /* the end of the last gap that is specific to this query, or 0 */
	uint64_t batch;  /* the highest batch number in the whole store */
	bool ended;
};

bool gaps_extent(struct database *database, const struct definition_selector *selector, struct history_extent *extent,
		 struct error *error);
