/* OUTPUT EVERY: a sink that passes on only some answers. The last that it held back is kept as bytes, unformatted, in
 * case it turns out to be the last of all. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "cql/exec/state/checkpoint.h"
#include "cql/plan/plan.h"

struct throttle {
	struct sink sink;
	const struct plan *plan;
	struct sink *next;
	struct recorder recorder;
	struct tick tick;
	size_t rows;        /* in that so far */
	int64_t answers;    /* so far */
	int64_t last_end;   /* of the one before */
	struct block *held; /* or NULL */
};

void throttle_start(struct throttle *throttle, const struct plan *plan, struct sink *next, struct budget *budget);
/* Of answers like the last, it would pass on none before this time; and it is told of some that were left out. */
int64_t throttle_next_wanted(const struct throttle *throttle);
void throttle_skip(struct throttle *throttle, int64_t answers, int64_t last);
bool throttle_finish(struct throttle *throttle, struct error *error);
void throttle_save(const struct throttle *throttle, struct state_writer *writer);
bool throttle_restore(struct throttle *throttle, struct state_reader *reader, struct error *error);
void throttle_free(struct throttle *throttle);
