/* Cold blocks: many hot blocks of one query as one, without loss. A block is a summary, which lists its ticks and tells
 * what its slabs hold, and a body with the slabs themselves. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "cql/types/row_merge.h"
#include "cql/types/row_search.h"
#include "userspace/store/cold/column_coding.h"
#include "userspace/store/cold/slab_rows.h"
#include "userspace/store/write/pause_hook.h"

/* A hot block, as block_play takes it. */
struct cold_member {
	int64_t id; /* differs from its neighbours' */
	uint64_t batch, rows;
	const uint8_t *bytes;
	size_t size;
};

/* Appends to both buffers, whose bytes the caller frees. It works within about `memory` bytes beside them.
 * `pause` may be NULL. */
bool cold_pack(const struct heading *heading, const struct cold_member *members, size_t count, size_t memory,
	       struct buffer *summary, struct buffer *body, struct pause *pause, struct error *error);

struct cold_tick {
	struct tick tick;
	enum quality worst; /* of it and its rows */
	uint64_t first_row, rows;
	int64_t id, last_end; /* of the hot block that it was in */
	uint64_t batch;
};

/* Reads blocks, one after another. Their bytes may be damaged or hostile, and must last until the next is begun. */
struct cold_reader;

/* `search` and `wanted` are as for history_narrow. NULL on error. */
struct cold_reader *cold_open(const struct heading *heading, const struct search *search, const bool *wanted,
			      struct error *error);
/* Lets it merge the rows that it sends by columns. The plan must last. */
bool cold_merge(struct cold_reader *reader, const struct row_merge *plan, struct error *error);
/* Takes NULL too. */
void cold_close(struct cold_reader *reader);

struct cold_contents {
	const struct cold_tick *ticks;
	size_t count;
	bool needs_body; /* else no row matches */
};

bool cold_begin(struct cold_reader *reader, const struct buffer *summary, struct cold_contents *contents,
		struct error *error);
/* After cold_begin: says that every tick of the block will be sent, so that rows of different ones can be merged. */
void cold_promise_all(struct cold_reader *reader);
/* After cold_begin, and perhaps on another thread: unpacks the first slab, which in most blocks is the only one, so
 * that sending its rows is quick. After a failure the block must be begun again. */
bool cold_unpack(struct cold_reader *reader, const struct buffer *body, struct error *error);
/* Calls the sink's `row` for each row of a tick that matches. Ticks may be left out, but must come in order. */
bool cold_send(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick, struct sink *sink,
	       struct error *error);
/* The same, for a sink that reads by columns. */
bool cold_send_columns(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick,
		       struct slab_sink *sink, struct error *error);
/* All of a tick: begin, those rows, and end. */
bool cold_play(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick, struct sink *sink,
	       struct error *error);
