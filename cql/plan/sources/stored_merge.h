/* Finds which of a stored query's rows may be merged before the executor sees them. */
#pragma once

#include "cql/plan/circuit/build_sources.h"

/* For the only source of a SELECT that groups its rows, in any order. */
struct row_merge stored_merge_plan(const struct from *from, const struct source *source,
				   const struct source_needs *needs);
