/* store.db-events: alerts' events that a commit failed to store. Its space is allocated in advance and it takes no
 * lock, so it can be written while the disk is full or the store is locked. Readers take events from it meanwhile, and
 * the next daemon does after a kill.
 *
 * Its records count only while the store's `time` mark is the one that they were written under. So the next commit that
 * succeeds, which holds those events, also empties the file, even if the daemon is killed before it can clear it.
 * docs/store.md gives the format. */
#pragma once

#include "cql/exec/sink/result_block.h"

enum { EVENT_FILE_SIZE = 256 << 10, EVENT_STOP_SIZE = 120 };

/* One block of one alert's events. One with no heading and no block is a *stop*: the alert's events after `last_id` did
 * not fit, and wait in the daemon's memory. */
struct event_record {
	int64_t query;
	int64_t last_id;
	const char *name;
	const struct heading *heading;
	const uint8_t *bytes;
	size_t size;
};

/* Zeroed but for the folder, it is empty and not yet open. */
struct event_file {
	const char *state_dir;
	bool open;
	int descriptor;
	int64_t stored_time; /* the store's mark */
	size_t size;         /* of the records that count */
	bool dirty;          /* it may hold more than zeros */
};

/* Makes it as needed, with all its space. */
bool event_file_open(struct event_file *file, struct error *error);
/* If it is open but has been removed, closes it and forgets its records. */
bool event_file_close_if_removed(struct event_file *file);
/* False if it is not open or cannot be written, or if less than `keep` bytes would be left. */
bool event_file_append(struct event_file *file, const struct event_record *record, size_t keep);
/* After a commit, whose mark that is. */
void event_file_clear(struct event_file *file, int64_t stored_time);
void event_file_close(struct event_file *file);

/* A record lasts only for the call. */
struct record_visitor {
	bool (*visit)(struct record_visitor *visitor, const struct event_record *record, struct error *error);
};

/* Copies the file into an empty buffer, whose bytes are then for free(). With no file it stays empty. A reader must do
 * this before it reads the store, or a commit in between would hide events from both. */
bool event_file_read(const char *state_dir, struct buffer *contents, struct error *error);
/* Visits the records of such a copy that count under `file->stored_time`, and sets the file's size. */
bool event_file_visit(struct event_file *file, const struct buffer *contents, struct record_visitor *visitor,
		      struct error *error);
/* The mark that such a copy was written under, for when the store cannot tell its own. */
int64_t event_file_time(const struct buffer *contents);

/* While no daemon runs: removes all but the records of other names. */
bool event_file_forget(const char *state_dir, const char *name, struct error *error);
