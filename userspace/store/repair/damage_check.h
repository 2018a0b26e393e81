/* Looks for damage, a short step at a time, so that the daemon finds it also where only readers go. What it finds
 * shows as the database's `damaged`. */
#pragma once

#include "userspace/store/block_table.h"

/* Zeroed, a pass is due. */
struct check {
	bool suspected; /* set it to ask for a thorough pass at full speed */
	bool credit;    /* set it to allow another step of a routine pass */

	bool under_way, urgent;
	bool has_ended;
	int64_t ended; /* when the last pass did */
	int64_t query;
	struct place place;
};

/* All but the answers: what a daemon reads when it starts. */
bool check_tables(struct database *database, struct error *error);
/* Outside a transaction. Returns whether another step is due at once. */
bool check_step(struct check *check, struct database *database, int64_t now);
