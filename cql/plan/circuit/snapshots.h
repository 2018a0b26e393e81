/* Chooses, in a circuit that has been built to send changes, the parts that send snapshots instead (see circuit.h).
 *
 * No answer depends on the choice. A part sends snapshots if it is answered only at the end, if all its rows leave at
 * each tick, as under a tumbling window, or if it is an aggregate whose whole answer is printed at every tick. */
#pragma once

#include "cql/plan/circuit/build.h"

/* `every_answer` says that the sink needs each answer, so that idle time cannot be skipped anyway. */
void snapshots_choose(struct builder *builder, struct node *root, bool every_answer);
