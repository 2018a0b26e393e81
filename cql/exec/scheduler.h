/* Runs a circuit: takes its operators through time, and saves and restores them. */
#pragma once

#include "cql/exec/operators/operator.h"

#define for_each_op(machine, name)                                                                                     \
	for (struct op **name##_at = (machine)->ops, *name;                                                            \
	     name##_at < (machine)->ops + (machine)->circuit->node_count && (name = *name##_at); name##_at++)

/* Set the plan, budget, allowance, seed, chance, sink and notices first. `keeper` may be NULL. */
void machine_start(struct machine *machine, struct arena *arena, struct keeper *keeper);
void machine_free(struct machine *machine);

static inline struct op *machine_root(const struct machine *machine)
{
	return machine->ops[machine->circuit->node_count - 1];
}

/* What it holds, and what it keeps free. */
size_t machine_memory(const struct machine *machine);

/* Every table has been read, and nothing else yet. */
bool machine_settle_tables(struct machine *machine);

/* The next tick at which the operator, or any, has work; and the start of the earliest rows that wait. Else INT64_MAX.
 */
int64_t machine_next_of(const struct op *op);
int64_t machine_next_tick(const struct machine *machine);
int64_t machine_first_waiting(const struct machine *machine);
/* Moves on to a multiple of the grain, up to which no tick has work, and lets in the rows that waited for it. */
bool machine_move(struct machine *machine, int64_t now);
/* A tick is begun; then the leaves send the panes that end with it; then it is done. */
void machine_begin_tick(struct machine *machine, int64_t end);
bool machine_tick(struct machine *machine);

/* The input ended at `last`: sets each operator's last tick, and returns the root's. */
int64_t machine_end(struct machine *machine, int64_t last);
/* Answers a query that is answered only at the end. */
bool machine_answer(struct machine *machine, bool provisional);

/* The parts of a query's pieces that are the machine's. Its leaves' lie between. */
enum { PART_MACHINE = 0, PART_FIRST_OP = 100 };

bool machine_save(struct machine *machine, struct keeper *keeper);
bool machine_restore(struct machine *machine, size_t part, int64_t piece, const uint8_t *bytes, size_t size);
bool machine_restored(struct machine *machine);
