/* Reads a query's stored answers, whether or not the daemon runs. No transaction is open while a sink or the notices
 * are called, and only a few blocks are in memory at a time. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "cql/types/row_merge.h"
#include "cql/types/row_search.h"
#include "userspace/store/cold/slab_rows.h"

/* The answers whose windows overlap the time from `from` up to `to`. An answer with no start counts as the instant
 * before its end. Plain rows go by their column `ts`, or else by the time that their tick gathered; `at` then stands
 * for the second that holds it. */
struct history_range {
	int64_t from, to; /* INT64_MIN and INT64_MAX for all */
	bool at;          /* instead, only the first that ends after `from`, unless it starts after it too */
};

struct history;

/* An unknown name is ERROR_USAGE, and a store that may not be read ERROR_UNAVAILABLE. */
struct history *history_open(const char *state_dir, const char *name, const struct history_range *range,
			     struct error *error);
/* Only the name's definition that was made at `made`, over all time; ERROR_USAGE if there is none. Either way `*next`
 * is when the one after it was made, or 0 if there is none or this one may yet store answers. With no store,
 * the error has `store_damaged`. */
struct history *history_open_made(const char *state_dir, const char *name, int64_t made, int64_t *next,
				  struct error *error);
/* Takes NULL too. */
void history_close(struct history *history);

/* That of the name's latest definition with answers in the range. It lasts until the history is closed. */
const struct heading *history_heading(const struct history *history);
/* Sends the answers of each definition with that heading, oldest first, and tells `notices` what is missing.
 * `complete` is whether no answer is missing or partial. */
bool history_play(struct history *history, struct sink *sink, struct notices *notices, bool *complete,
		  struct error *error);

/* One definition of a name. */
struct history_definition {
	const struct heading *heading;
	int64_t made, ended; /* INT64_MAX while it is registered */
};

struct definition_visitor {
	bool (*visit)(struct definition_visitor *visitor, const struct history_definition *definition,
		      struct error *error);
};

/* The latest first. What a visit is given lasts only for the call. */
bool history_each_definition(struct history *history, struct definition_visitor *visitor, struct error *error);
/* From now on history_play sends the answers of every definition, each in its own columns, and the span and the gaps
 * are those of them all. The visitor comes before each one's answers, for which its heading lasts. It may call
 * history_narrow. */
void history_include_all(struct history *history, struct definition_visitor *visitor);

/* After history_play, which reports a damaged block and goes on with the next. ERROR_RUNTIME if there was one. */
bool history_intact(const struct history *history, struct error *error);
/* While a sink is called: the number of the batch that stored the tick. */
uint64_t history_batch(const struct history *history);

/* What has been stored since a batch, as of the opening of a history of one definition. */
struct history_news {
	uint64_t batch;   /* the latest */
	int64_t from, to; /* a range that holds all those that end by `time`; empty if there is none */
};

/* Answers that are stored late, after some that end later, come of a clock that was set back. */
bool history_find_late(struct history *history, uint64_t batch, int64_t time, struct history_news *news,
		       struct error *error);

/* Before history_play. It then may leave out any row that does not match, and give NULL for a column that is not
 * `wanted`. Every tick that is not exact is still sent, even with no row. Both must last; `wanted` may be NULL for all.
 */
void history_narrow(struct history *history, const struct search *search, const bool *wanted);

/* For a query over the history, which reads far more rows than are ever printed. */
struct history_scan {
	struct slab_sink columns;      /* gets the rows of cold blocks, in place of the sink's `row` */
	const struct row_merge *merge; /* of those rows, by the columns of the definition under way; or NULL */
	/* False ends history_play. */
	bool (*end_block)(struct history_scan *scan, struct error *error);
	size_t threads, memory; /* the most that may unpack cold blocks, and the bytes that they may take */
};

/* Before history_play, if the history was opened over all time. The scan must last. */
void history_scan_with(struct history *history, struct history_scan *scan);
/* Narrows the range that it was opened with, keeping its heading. */
void history_limit(struct history *history, int64_t from, int64_t to);

/* From when the name was first watched with that heading, as far as it has not expired, to the end of its last answer
 * or of the last window that is known to have had no row. Empty if there is neither. */
bool history_span(struct history *history, int64_t *from, int64_t *to, struct error *error);

/* Stretches within the span whose answers are missing, or were never made, oldest first. */
struct gap_visitor {
	bool (*visit)(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *error);
};

bool history_each_gap(struct history *history, struct gap_visitor *visitor, struct error *error);

/* The latest definition of every name in a store, views and streams too, in the order that they were made. */
struct name_visitor {
	bool (*visit)(struct name_visitor *visitor, const char *name, const char *text, bool registered,
		      struct error *error);
};

/* Succeeds with no visit if there is no store. */
bool history_each_name(const char *state_dir, struct name_visitor *visitor, struct error *error);

/* Each definition whose heading has `events`, as a history of that one definition over all time, which the visitor may
 * narrow and play. */
struct alert_visitor {
	bool (*visit)(struct alert_visitor *visitor, struct history *history, const char *name, int64_t id,
		      bool registered, struct error *error);
};

/* Succeeds with no visit if there is no store. */
bool history_each_alert(const char *state_dir, struct alert_visitor *visitor, struct error *error);
