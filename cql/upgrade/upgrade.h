/* Carries a query's state from checkpoint version 1, which pktql 0.1.0 wrote, into a new executor.
 *
 * That version saved its operators' hash tables as they lay in memory, and planned queries a little differently.
 * old_plan.c works out its plan from today's, and checks that against the signatures in the checkpoint. The other files
 * then convert the tables. A query whose old plan cannot be worked out starts again, with the time before marked. */
#pragma once

#include "cql/exec/executor.h"

/* The strings of one query. Zeroed, it is empty. */
struct old_checkpoint {
	struct buffer strings, bytes;
	struct budget budget;
};

/* For each string, in the order of their pieces. */
bool old_checkpoint_add(struct old_checkpoint *old, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error);
/* It can then be used again. */
void old_checkpoint_free(struct old_checkpoint *old);

/* In place of executor_restore and executor_restored. The executor may then be above its memory limit, and so busy. */
bool upgrade_executor(struct executor *executor, const struct old_checkpoint *old, struct error *error);
