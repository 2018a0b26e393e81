/* Merges hot blocks into cold ones, a run at a time. One transaction swaps a run for its cold block. */
#pragma once

#include "userspace/store/block_table.h"
#include "userspace/store/read/read_stats.h"
#include "userspace/store/write/pause_hook.h"

struct tiering {
	struct database *database;
	const struct reads *reads;
	int64_t now, hot_age;
	size_t hot_size; /* for each query */
	size_t memory;   /* for a run, and for packing it */
	int64_t turn;    /* the query whose run was merged last */
};

/* Outside a transaction. Merges one run, if any is due; `worked` says so. */
bool tiering_step(struct tiering *tiering, struct pause *pause, bool *worked, struct error *error);
/* Within a transaction, before a hot block is put at that time. If the clock was set back it may fall within a cold
 * block, which then turns into its hot ones again, so that a query's blocks stay in order of time. */
bool tiering_make_way(struct database *database, int64_t query, int64_t last_end, struct error *error);
/* Within a transaction: makes way for a new hot block, and stores it. A large one, of plain rows or of very many, is
 * stored cold at once if its query has filled half of what it may keep hot, because it would soon be written a second
 * time. */
bool tiering_put(const struct tiering *tiering, const struct answers *hot, struct error *error);
