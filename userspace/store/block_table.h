/* The table of blocks, hot and cold: writes them with their checksums, and walks a query's in order of time. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/database.h"

enum tier {
	TIER_HOT,
	TIER_COLD,
	TIER_STUCK, /* in the hot form for good, as it is damaged */
};

/* A query's blocks lie in this order. No block's place is within the span of a cold one. */
struct place {
	int64_t last_end, id;
};

static inline bool place_is_after(struct place a, struct place b)
{
	return a.last_end > b.last_end || (a.last_end == b.last_end && a.id > b.id);
}

/* A cold block has the place of the last hot one that went into it, and their highest batch. */
struct answers {
	struct place place;
	int64_t query;
	enum tier tier;
	uint64_t batch, rows;
	int64_t start, first_end;
	struct buffer summary, body; /* the summary is empty unless it is cold */
};

/* Within a transaction. */
bool answers_put(struct database *database, const struct answers *answers, struct error *error);

/* Whether it is what was put with these checksums. */
bool answers_have_sums(const struct answers *answers, int64_t head, int64_t body);
/* To a sink that heeds only rows. `reader` is one for that heading. */
bool answers_send_rows(const struct answers *answers, const struct heading *heading, struct cold_reader *reader,
		       struct sink *sink, struct error *error);

/* Zeroed but for the database, it can be used. */
struct walk {
	struct database *database;
	struct answers answers;
	bool found;
	bool damaged; /* then only its place is sure, and its start is a guess */
	sqlite3_stmt *held;
};

/* Reads all but the body of a query's first block after `place`. A transaction then stays open until the walk is
 * released or moves on. */
bool walk_to(struct walk *walk, int64_t query, struct place place, struct error *error);
bool walk_read_body(struct walk *walk, struct error *error);
void walk_release(struct walk *walk);
void walk_free(struct walk *walk);
