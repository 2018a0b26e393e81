/* OUTPUT EVERY: a sink that passes on only some answers. It keeps the latest one that it held back, because the final
 * answer is always passed on. */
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
	size_t rows;        /* of the current answer */
	int64_t answers;    /* so far */
	int64_t last_end;   /* the end of the previous answer */
	struct block *held; /* or NULL */
};

void throttle_start(struct throttle *throttle, const struct plan *plan, struct sink *next, struct budget *budget);
/* The earliest time at which it would pass on an answer, if one came at every slide. */
int64_t throttle_next_wanted(const struct throttle *throttle);
/* Counts answers that were skipped as idle. `last` is the end of the last of them. */
void throttle_skip(struct throttle *throttle, int64_t answers, int64_t last);
bool throttle_finish(struct throttle *throttle, struct error *error);
void throttle_save(const struct throttle *throttle, struct state_writer *writer);
bool throttle_restore(struct throttle *throttle, struct state_reader *reader, struct error *error);
void throttle_free(struct throttle *throttle);
