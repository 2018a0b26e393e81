/* Reads a query's stored answers, whether or not the daemon runs. No transaction is open while a sink or the notices
 * are called, and only one block is in memory at a time. */
#pragma once

#include "cql/exec/sink.h"
#include "cql/types/heading.h"

/* The answers whose windows overlap the time from `from` up to `to`. An answer with no start counts as the instant
 * before its end. */
struct history_range {
	int64_t from, to; /* INT64_MIN and INT64_MAX for all */
	bool at;          /* instead, only the first that ends after `from`, unless it starts after it too */
};

struct history;

/* An unknown name is ERROR_USAGE, and a store that may not be read ERROR_UNAVAILABLE. */
struct history *history_open(const char *state_dir, const char *name, const struct history_range *range,
			     struct error *error);
/* Takes NULL too. */
void history_close(struct history *history);

/* That of the name's latest definition with answers in the range. It lasts until the history is closed. */
const struct heading *history_heading(const struct history *history);
/* Sends the answers of each definition with that heading, oldest first, and tells `notices` what is missing.
 * `complete` is whether no answer is missing or partial. */
bool history_play(struct history *history, struct sink *sink, struct notices *notices, bool *complete,
		  struct error *error);
