/* Decides what a query prints and when, and builds the circuit for that. */
#pragma once

#include "cql/plan/plan.h"

/* Sets the plan's circuit, heading and timing. */
void root_build(struct compiler *compiler, struct plan *plan, struct query_context *context,
		const struct ast_query *query, const struct body *body);
