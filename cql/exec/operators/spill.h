/* Spilling, for the operators that send snapshots. When memory is short their Z-sets move to sorted runs, and they
 * start empty again. At the tick they merge the runs, and load and send a part at a time. */
#pragma once

#include "cql/exec/scheduler.h"

/* As op_type.relief. */
op_step *spill_relief(const struct op *op);
bool spill_exists(const struct op *op);
/* Spills the rest, and begins to merge the runs of each Z-set. */
bool spill_begin_merge(struct op *op);
/* Whether a Z-set that is being loaded has enough for one part. */
bool spill_part_is_full(const struct zset *zset);
/* Adds the present entry of the merge to its Z-set, and moves on. NULL on error. */
struct entry *spill_load_entry(struct op *op, size_t which);
/* For a group table whose runs are being merged: sends all their groups. */
bool spill_send_groups(struct op *op, op_step *then);
void spill_forget(struct op *op);
