/* Removes the oldest answers of the queries that hold too much, or have held them too long. Never removes state. */
#pragma once

#include "userspace/store/database.h"
#include "userspace/store/retention.h"

/* Outside a transaction. Takes from whichever name holds most, until the database has at most that many pages.
 * Only an eighth of them is charged for state, so more state than that makes the database larger instead. */
bool expiry_trim(struct database *database, int64_t pages, struct error *error);
/* Outside a transaction. One short step towards the limits of each name, or else towards a file with little unused
 * room. `worked` is whether there was one to take. */
bool expiry_step(struct database *database, const struct retention *retention, int64_t now, bool *worked,
		 struct error *error);
/* Outside a transaction. Removes all answers and gaps of a name, and its definitions that have ended. */
bool expiry_delete(struct database *database, const char *name, struct error *error);
/* Outside a transaction. Gives every unused page back to the file system. */
bool expiry_shrink(struct database *database, struct error *error);
/* Within a transaction. Removes the ended queries of which nothing is left. */
bool expiry_forget_queries(struct database *database, struct error *error);
