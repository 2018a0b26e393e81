/* Keeps the store within its size, oldest answers first. */
#pragma once

#include "userspace/store/database.h"

enum { EXPIRY_PAGE_SIZE = 4096 };

/* Outside a transaction. Removes answers, never state, until the database has at most that many pages. */
bool expiry_trim(struct database *database, int64_t pages, struct error *error);
/* Within one. Removes the ended queries of which nothing is left. */
bool expiry_forget_queries(struct database *database, struct error *error);
