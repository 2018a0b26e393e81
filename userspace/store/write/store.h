/* The SQLite store, as the daemon writes it and recovers from it. */
#pragma once

#include "userspace/store/retention.h"
#include "userspace/store/write/pause_hook.h"

#define DEFAULT_STATE_DIR "/var/lib/pktql"

/* As the `from` of one query's gap: the end of its last stored answer, or when it was made if it has none. */
#define GAP_FROM_LAST_ANSWER INT64_MIN

struct store;

/* Makes the folder and the store as needed. Fails, saying so, if another daemon has it or another version made it.
 * Damage is no failure: what can be read is recovered, and the next commit salvages it into a new file. */
struct store *store_open(const char *state_dir, struct error *error);
/* Takes NULL too. */
void store_close(struct store *store);

/* Where it tells of damage, and of what that cost. It is called on the thread that commits. */
void store_report_to(struct store *store, struct notices *notices);

/* Each registered query in the order of ids, each followed by its pieces in ascending order; and then the pieces
 * of INPUT_LOG_OWNER. What the calls are given
 * lasts only for the call. */
struct store_reader {
	bool (*query)(struct store_reader *reader, const struct stored_query *query, struct error *error);
	bool (*piece)(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
		      struct error *error);
	bool (*log)(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
		    struct error *error); /* or NULL */
};

/* `marks` and `last_id`, the highest id ever given to a query, are set before the first call of the reader. */
bool store_recover(struct store *store, struct marks *marks, int64_t *last_id, struct store_reader *reader,
		   struct error *error);

/* For a string that fails its checksum, which only the reader can tell. The next commit then keeps the file as damaged.
 */
void store_note_damaged_state(struct store *store);
/* After store_recover: whether damage has taken registered queries with it. */
bool store_has_lost_definitions(const struct store *store);

/* All of the batch or none of it. Then answers expire until the files are within `size_limit`. It changes no
 * reference count, so it can run on another thread. `size` is set to what the files take. */
bool store_commit(struct store *store, struct batch *batch, size_t size_limit, size_t *size, struct error *error);

/* Removes all of a name's answers, and then writes the store anew, so that no copy of them stays in unused space. An
 * unknown name, a view or a stream is ERROR_USAGE. */
bool store_delete(struct store *store, const char *name, struct error *error);

/* What the store should get of the daemon's memory in userspace, for its cache and for packing cold blocks. */
size_t store_share(size_t userspace);
/* In place of the largest share. */
void store_limit_memory(struct store *store, size_t memory);
/* In place of RETENTION_DEFAULT. */
void store_retain(struct store *store, const struct retention *retention);
/* One step of tiering, expiry and checking for damage, by the time and the size limit of the last commit. Returns
 * whether another may be due. A step that fails changes nothing, and can be tried after the next commit. `pause` may be
 * NULL. */
bool store_tidy(struct store *store, struct pause *pause);
