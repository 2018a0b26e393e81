/* The store's table of blocks, each of which holds some of a query's answers. This writes blocks with their checksums,
 * and walks a query's blocks in order of time. New blocks are hot; older ones are merged into compressed cold
 * blocks. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/database.h"

enum tier {
	TIER_HOT,
	TIER_COLD,
	TIER_STUCK, /* damaged, so it stays in the hot format */
};

/* The sort key of a query's blocks. No other block's place falls within the span of a cold block. */
struct place {
	int64_t last_end, id;
};

static inline bool place_is_after(struct place a, struct place b)
{
	return a.last_end > b.last_end || (a.last_end == b.last_end && a.id > b.id);
}

/* One block. A cold block takes the place of the last hot block that was merged into it, and the highest of their batch
 * numbers. */
struct answers {
	struct place place;
	int64_t query;
	enum tier tier;
	uint64_t batch, rows;
	int64_t start, first_end;
	struct buffer summary, body; /* the summary is empty unless it is cold */
};

/* Inserts a block. Call it within a transaction. */
bool answers_put(struct database *database, const struct answers *answers, struct error *error);

/* Whether the block matches these stored checksums. */
bool answers_have_sums(const struct answers *answers, int64_t head, int64_t body);
/* Sends a block's rows to a sink that ignores the starts and ends of answers. `reader` must be for the same heading. */
bool answers_send_rows(const struct answers *answers, const struct heading *heading, struct cold_reader *reader,
		       struct sink *sink, struct error *error);

/* An iterator over a query's blocks. Set `database` and zero the rest. */
struct block_walk {
	struct database *database;
	struct answers answers;
	bool found;
	bool damaged; /* if so, only the block's place is reliable, and its start is a guess */
	sqlite3_stmt *held;
};

/* Reads a query's first block after `place`, except for its body. A transaction then stays open until walk_release or
 * the next walk_to. */
bool walk_to(struct block_walk *walk, int64_t query, struct place place, struct error *error);
bool walk_read_body(struct block_walk *walk, struct error *error);
/* The same in two steps, of which the second may be on another thread: whether the body has the checksum `sum`. */
bool walk_read_unchecked(struct block_walk *walk, int64_t *sum, struct error *error);
bool answers_have_body_sum(const struct answers *answers, int64_t sum);
void walk_release(struct block_walk *walk);
void walk_free(struct block_walk *walk);
