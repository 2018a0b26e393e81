/* The keys that a first run over captures learns for a join filter (cql/plan/join_filter.h). */
#pragma once

#include "cql/exec/scheduler.h"
#include "cql/exec/state/hash_table.h"
#include "cql/plan/join_filter.h"
#include "userspace/engine/run.h"

/* It must not move once it has started. */
struct join_keys {
	struct key_listener listener; /* for the first run, which fails if the keys are too many */
	const struct run *run;
	struct join_filter filter;
	struct budget budget;
	struct hash_table numbers;
	bool learnt; /* set it after the first run */
	uint64_t files_digest;
	struct compiler maker;
	struct arena arena;
	const struct plan *plan; /* the last that was made */
};

/* The most memory that they take, of a run's. */
size_t join_keys_memory(size_t max_memory);
/* False if the run has no use for them. Free them either way. */
bool join_keys_start(struct join_keys *keys, const struct run *run);
/* The run's plan with the filter, which takes no packet until the keys are learnt. NULL if there is no memory for it.
 */
const struct plan *join_keys_plan(struct join_keys *keys);
/* Whether the captures are as they were at the start. If not, they may hold more keys. */
bool join_keys_are_current(const struct join_keys *keys);
void join_keys_free(struct join_keys *keys);
