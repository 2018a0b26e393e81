/* Records in a store what damage has taken from it, so that nothing which lacks it passes for exact. All calls but the
 * first and the last are within a transaction. */
#pragma once

#include "userspace/store/repair/raw_btree.h"
#include "userspace/store/write/backup.h"

#define LOSSES_ALL_QUERIES 0

bool losses_begin(struct database *database, struct error *error);

/* The query's state is not whole. A daemon that reads it then starts the query anew, and its totals are short. */
bool losses_of_state(struct database *database, int64_t query, struct error *error);
/* Something that ended at `end` is gone. It becomes a gap back to the last answer before it. With LOSSES_ALL_QUERIES it
 * is a gap of those that were registered then. */
bool losses_until(struct database *database, int64_t query, int64_t end, struct error *error);
/* Blocks of the query with ids in that range are gone, and their times are not known. Wherever one could have lain
 * between the answers that are left, or after them, becomes a gap. */
bool losses_between_answers(struct database *database, int64_t query, const struct raw_loss *ids, struct error *error);
/* It is not known which times were watched. All of every query's becomes a gap. */
bool losses_of_gaps(struct database *database, struct error *error);

/* After backup_load_definitions. Brings back the definitions that the store lacks, if their ids are above `above`, and
 * ends those that the copy knows to have ended. */
bool losses_restore_definitions(struct database *database, int64_t above, struct error *error);
/* After that, once the marks and the answers are there. Adds the gaps of those definitions. */
bool losses_of_definitions(struct database *database, struct error *error);
/* No id up to those of these marks, or in any row, will be given again. */
bool losses_raise_ids(struct database *database, const int64_t marks[MARK_COLUMNS], struct error *error);

/* A line for each query that has lost something. `any` is whether there was one. */
bool losses_report(struct database *database, struct notices *notices, bool *any, struct error *error);
