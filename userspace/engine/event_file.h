/* store.db-events: alerts' events that a commit failed to store. Its space is allocated in advance and it takes no
 * lock, so it can be written while the disk is full or the store is locked. Readers take events from it meanwhile, and
 * the next daemon does after a kill.
 *
 * Its records count only while the store's `time` mark is the one that they were written under. So the next commit that
 * succeeds, which holds those events, also empties the file. docs/store.md gives the format. */
#pragma once

#include "cql/exec/block.h"

enum { EVENT_FILE_SIZE = 256 << 10 };

/* One block of one alert's events. */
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
	size_t size, count;  /* of the records that count */
};

/* Makes it as needed, with all its space. */
bool event_file_open(struct event_file *file, struct error *error);
/* False if it is not open, has no room left, or cannot be written. */
bool event_file_append(struct event_file *file, const struct event_record *record);
void event_file_close(struct event_file *file);

/* A record lasts only for the call. */
struct record_visitor {
	bool (*visit)(struct record_visitor *visitor, const struct event_record *record, struct error *error);
};

/* Copies the file into an empty buffer, whose bytes are then for free(). With no file it stays empty. A reader must do
 * this before it reads the store, or a commit in between would hide events from both. */
bool event_file_read(const char *state_dir, struct buffer *contents, struct error *error);
/* Visits the records of such a copy that count under `file->stored_time`, and sets the file's size and count. */
bool event_file_visit(struct event_file *file, const struct buffer *contents, struct record_visitor *visitor,
		      struct error *error);
