/* A follower reads one query name's stored answers, from a saved position on, and passes the rows to an outlet. Each
 * row gets an identity that is the same if it is sent again, so that the destination can drop duplicates. No
 * transaction is open while the outlet or any other callback runs. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* A row's identity is the time at which its definition was made, `tick.end`, `part` and `row`. That is unique among the
 * name's rows, even if the store is replaced. */
struct followed_row {
	struct tick tick;
	uint64_t batch;
	int64_t part; /* the id of the block that it was first stored in */
	uint64_t row; /* its index in that block */
	const struct value *values;
	struct grade grade;
};

struct outlet {
	/* Called before each definition's rows, and drops any rows that were not flushed. The heading is valid until
	 * the next call or the end of the round. `latest` is false if the name has been registered again since. */
	bool (*define)(struct outlet *outlet, const struct heading *heading, int64_t made, bool latest,
		       struct error *error);
	bool (*add)(struct outlet *outlet, const struct followed_row *row, struct error *error);
	/* Sends the rows added so far. The position advances only if it succeeds. `latest` is set at the end of the
	 * name's latest definition. */
	bool (*flush)(struct outlet *outlet, bool latest, struct error *error);
	bool full; /* the outlet sets this to ask for a flush */
};

/* How far a name has been sent. Blocks are walked in order of time, but time alone is not enough: a clock that is set
 * back stores new blocks among the old, and a power cut can lose the latest, whose ids are then used again. */
struct follow_position {
	int64_t made;     /* identifies the definition; 0 before any, and then only `time` counts */
	int64_t time, id; /* the place of the latest block that has been sent */
	int64_t seen;     /* every block up to that place has been sent, unless its id is above this */
	int64_t reported; /* the losses up to this time have been reported */
};

/* The caller sets the members up to `position`, and zeroes the rest. */
struct follower {
	const char *state_dir, *name;
	struct notices *notices; /* each loss is reported once */
	bool waits;              /* a missing store or name is no error, and a gap is reported only once it has ended */
	/* Stores `position` where it survives a restart. */
	bool (*save)(struct follower *follower, struct error *error);
	bool (*is_cancelled)(const struct follower *follower);
	struct follow_position position;

	bool incomplete; /* some answers were lost before they could be sent */
	bool reported_absent, reported_replaced;
};

/* The position for a new export, which starts with the answers that end after `from`, or with all if that is 0. */
static inline struct follow_position follow_position_at(int64_t from)
{
	return (struct follow_position){ .time = from, .reported = from };
}

/* Sends what has been stored since the position. After a failure the next round sends again what was not flushed, and
 * perhaps some of what was. */
bool follow_round(struct follower *follower, struct outlet *outlet, struct error *error);
