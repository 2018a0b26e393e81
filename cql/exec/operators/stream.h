/* What a subquery's STREAM and the root's OUTPUT have in common. */
#pragma once

#include "cql/exec/scheduler.h"

void stream_describe(const struct node *node, const struct describer *to);
bool stream_depends_on(const struct op *op, struct period *period);

/* Ends the answer of plain rows that is open, and reports any that were lost. */
bool root_flush(struct op *root);
