/* A result is as good as the worst of what it rests on. That is found by asking each node, from the root down, which
 * stretch of its input's time lies behind a stretch of its own. */
#pragma once

#include "cql/exec/operators/operator.h"

/* The worst that a node's answer now rests on, other than estimates. */
enum quality quality_gaps(const struct scheduler *scheduler, const struct node *node);
/* The worst of all that the root's answer at `end` rests on. */
struct verdict quality_at(const struct scheduler *scheduler, int64_t end);
/* Drops the gaps that no later answer can rest on, other than for being in the past. */
void quality_forget_gaps(struct scheduler *scheduler);
