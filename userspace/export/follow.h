/* Follows one name's stored answers from a saved position, and gives each row an identity that a replay repeats. No
 * transaction is open while the outlet or the notices are called. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/export/backoff.h"
#include "userspace/export/position_file.h"

/* With the time at which its definition was made, `tick.end`, `part` and `row` tell a row from all others of its name,
 * in this store or in one that replaces it. */
struct followed_row {
	struct tick tick;
	uint64_t batch;
	int64_t part; /* the block that it was stored in */
	uint64_t row; /* its place there */
	const struct value *values;
	struct grade grade;
};

struct outlet {
	/* Before a definition's rows. It drops any that were not flushed. The heading lasts until the round ends or the
	 * next is given. It is `latest` unless the name has been registered again since. */
	bool (*define)(struct outlet *outlet, const struct heading *heading, int64_t made, bool latest,
		       struct error *error);
	bool (*add)(struct outlet *outlet, const struct followed_row *row, struct error *error);
	/* The position moves only when this succeeds. `latest` is set at the end of the name's latest definition. */
	bool (*flush)(struct outlet *outlet, bool latest, struct error *error);
	bool full; /* it asks for a flush */
};

struct follower {
	const char *state_dir, *name;
	struct notices *notices; /* told of each loss once */
	const struct cancel *cancel;
	bool waits; /* for a store or a name that is not there, and for a gap to end before it is told */
	struct position position;
	bool incomplete; /* something was lost */

	bool told_absent, told_replaced;
};

/* Without a saved position it starts with the answers that end after `from`, or with all if that is 0. */
bool follow_open(struct follower *follower, const char *position_path, int64_t from, struct error *error);
void follow_close(struct follower *follower);

/* Sends what has been stored since the position. After a failure the next round sends again what was not flushed, and
 * perhaps some of what was. */
bool follow_round(struct follower *follower, struct outlet *outlet, struct error *error);
