/* Copies all that can be read of a store into a new database, and records there what could not. The process must have
 * no connection to the store meanwhile. */
#pragma once

#include "userspace/store/repair/open_files.h"
#include "userspace/store/write/backup.h"
#include "userspace/store/write/store.h"

/* Fails if the header, or else the copy of the marks, shows that the store is not of this version. `damaged` is set if
 * the file has been emptied or its WAL is damaged. */
bool salvage_inspect(const struct folder *folder, const struct backup *backup, bool *damaged, struct error *error);

struct salvage_findings {

	bool definitions_lost;
};

/* As store_recover, with what a salvage would give. It writes nothing, and as a rule reads no answers. */
bool salvage_recover(const struct folder *folder, struct backup *backup, struct marks *marks, int64_t *last_id,
		     struct store_reader *reader, struct salvage_findings *findings, struct error *error);

struct salvage_request {
	const struct folder *folder;
	const struct open_files *held; /* the files to read; NULL for those in the folder */
	struct backup *backup;
	struct notices *notices; /* told what was lost */
	bool daemon_ran;         /* it has committed since it recovered, so its state is that of the very last commit */
	bool state_damaged;      /* the daemon has found a string of state that fails its checksum */
	bool damaged;            /* the store is known to be damaged. The salvage sets this if it finds damage. */
};

/* Into the empty file of that name in the folder. */
bool salvage_copy(struct salvage_request *request, const char *name, struct error *error);
