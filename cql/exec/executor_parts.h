/* What the files of an executor share: executor.c builds and feeds it, executor_ticks.c takes it through time, and
 * executor_memory.c shares its memory out. */
#pragma once

#include "cql/exec/executor.h"
#include "cql/exec/sink/alert.h"
#include "cql/exec/sink/throttle.h"
#include "cql/exec/time/long_gap.h"

struct branch {
	struct sink sink; /* into the circuit */
	struct executor *executor;
	struct upper *upper;
	struct budget budget;
	struct part_checkpoint checkpoint;
	struct op *op, *other; /* the second may be NULL */
};

struct reader {
	struct op *op;
	size_t input;
	bool logged; /* the input is a change log */
};

/* A live query's memory is divided one way while it takes rows in, and another while it answers. */
enum phase { PHASE_ANSWERING, PHASE_TAKING };

struct executor {
	struct compiler setup;
	struct arena arena;
	const struct plan *plan;
	struct upper_options options;
	struct throttle throttle;
	struct alert_sink alert_sink;
	struct sink *sink; /* one of theirs, if it is needed */
	struct branch *branches;
	struct scheduler scheduler;
	struct long_gap gap;
	struct reader *readers;
	size_t reader_count;
	struct grant grant; /* if it is live */
	enum phase phase;
	bool revision_saved; /* the saved state says that it follows the revised meaning of the plan */
	int64_t until;       /* of the advance under way */
	const volatile int *stop;
};

#define for_each_branch(executor, name)                                                                                \
	for (struct branch *name = (executor)->branches;                                                               \
	     name && name < (executor)->branches + (executor)->plan->leaf_count; name++)

static inline size_t number_of(const struct branch *branch)
{
	return (size_t)(branch - branch->executor->branches);
}

/* The scheduler, ready for a call that may fail. */
static inline struct scheduler *scheduler_of(struct executor *executor, struct error *error)
{
	executor->scheduler.evaluation.error = error;
	return &executor->scheduler;
}

/* A time of the clock, as the circuit and its leaves have it. */
static inline int64_t own_time(const struct executor *executor, int64_t time)
{
	return time + executor->scheduler.lead;
}

static inline bool has_own_budget(const struct executor *executor)
{
	return executor->plan->circuit && executor->plan->options.live;
}

static inline bool is_merged(const struct branch *branch)
{
	return !logical_streams(branch->executor->plan->leaves[number_of(branch)].logical);
}

/* Gives it an empty upper half, in place of any that it has. */
bool executor_open_branch(struct branch *branch, struct error *error);
/* Sets the budgets of a live query from its grant. */
void executor_divide_memory(struct executor *executor, enum phase phase);
/* Moves to `other` the groups that are due by `end` and might not fit above their leaves. */
bool executor_thin_leaves(struct executor *executor, int64_t end, struct error *error);
