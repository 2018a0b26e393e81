/* Second copies of the two things whose loss would cost far more than their pages: the queries' definitions, and the
 * marks with the ids that must never be used twice. They are written after the store, and read only to mend it. A copy
 * that cannot be written is tried again after the next commit, and fails nothing. */
#pragma once

#include "userspace/store/database.h"
#include "userspace/store/state_folder.h"

/* The columns of the table `marks`, in order. */
enum mark_column {
	MARK_GENERATION,
	MARK_SEQUENCE,
	MARK_TIME,
	MARK_HOOKS,
	MARK_SEEN,
	MARK_SPILLED,
	MARK_UNATTRIBUTED,
	MARK_LAST_ID,
	MARK_EVENTS,
	MARK_LAST_BLOCK,
	MARK_COLUMNS
};

/* The file of marks, in the machine's byte order. */
struct backup_record {
	uint64_t sum;    /* of the rest of the file */
	int64_t version; /* of the store; 0 if there is no copy */
	int64_t settled; /* 0 during a commit, when the store may be one commit ahead */
	int64_t marks[MARK_COLUMNS];
};

struct backup {
	const struct folder *folder;
	int file; /* of marks, or -1 */
	struct backup_record record;
	bool definitions_due;
};

#define BACKUP_CLOSED ((struct backup){ .file = -1 })

/* Reads the copy of the marks, if there is a sound one. */
void backup_open(struct backup *backup, const struct folder *folder);
void backup_close(struct backup *backup);

/* A copy that has been removed is written again by the next commit. */
void backup_renew(struct backup *backup);
void backup_begin_commit(struct backup *backup);
/* Outside a transaction. `database` is NULL if the commit failed. */
void backup_end_commit(struct backup *backup, struct database *database, bool definitions_changed);

/* Outside a transaction. Fills the temporary table `copied_queries` with the sound definitions of the copy. If they are
 * of another store, it stays empty and the copy of the marks is forgotten. */
bool backup_load_definitions(struct backup *backup, struct database *database, struct error *error);
/* The columns of the store's one row of marks. */
bool backup_read_marks(struct database *database, int64_t marks[MARK_COLUMNS], struct error *error);
/* Whether the copy knows of commits after those marks. */
bool backup_is_ahead(const struct backup *backup, const int64_t marks[MARK_COLUMNS]);
