/* Reads every block of a store or of one name, and reports damage and the times that have no answers. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* A row for each finding: query, finding, from, to, detail. */
extern const struct heading verify_heading;

struct findings {
	size_t damaged; /* blocks, and faults of the database itself */
	size_t missing; /* gaps, and names with expired answers */
};

/* `name` is NULL for all names. It fails as history_open does. Damage is a finding, not a failure. */
bool verify_store(const char *state_dir, const char *name, struct sink *sink, struct findings *findings,
		  struct error *error);
