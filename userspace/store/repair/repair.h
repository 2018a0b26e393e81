/* The inside of a store: opens its database, and writes that anew when it is damaged, has lost a file, or history has
 * been deleted. */
#pragma once

#include <sys/stat.h>

#include "userspace/store/cold/tiering.h"
#include "userspace/store/repair/damage_check.h"
#include "userspace/store/repair/salvage.h"
#include "userspace/store/write/backup.h"
#include "userspace/store/write/store.h"

struct repair {
	bool damaged;               /* the store is known to be damaged */
	bool due;                   /* it is to be written anew, even if it is not damaged */
	bool displaced;             /* one of its files has been removed or replaced, so it is read from `held` */
	bool state_damaged;         /* see store_note_damaged_state */
	bool announced;             /* the damage has been reported */
	struct error failure;       /* of the last try, if it has a kind */
	unsigned commits_left;      /* until the next try */
	int64_t lost_from, lost_to; /* the time of the commits that were missing when it was opened */
	int working;                /* how many calls are writing, one inside another */
	struct stat left;           /* the file, as the last of them left it */
};

struct store {
	struct folder folder;
	struct database database; /* has no connection while the store is too damaged for one */
	struct open_files held;
	struct backup backup;
	struct notices *notices; /* or NULL */
	size_t log_room;         /* 0 until the connection has been given it, and the size of its cache */
	size_t cache_size, size_limit;
	int64_t last_block; /* ids are never used twice, as cold blocks remember those of their hot ones */
	struct salvage_findings recovered; /* if it was recovered with no connection */
	bool written;                      /* since it was opened */
	struct retention retention;
	struct reads reads;
	struct tiering tiering;
	struct check check;
	struct repair repair;
};

/* Once the folder is open. A store that is damaged is left without a connection, and that is no failure. */
bool repair_open(struct store *store, struct error *error);
/* Reports what repair_open found. */
void repair_report_opening(struct store *store);
/* Outside a transaction. Writes the store anew if that is due. False if it still is, and `failure` then says why. */
bool repair_if_due(struct store *store);
/* Around all work that writes. A change to the file in between is another program's, and leads to a check. */
void repair_begin_work(struct store *store);
void repair_end_work(struct store *store);
