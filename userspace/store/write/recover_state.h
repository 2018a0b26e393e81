/* Reads what a daemon needs to start: the marks, the registered queries and their state. */
#pragma once

#include "userspace/store/database.h"
#include "userspace/store/write/store.h"

/* As store_recover. */
bool recover_all(struct database *database, struct marks *marks, int64_t *last_id, struct store_reader *reader,
		 struct error *error);
