/* A registered query's state in the store. It is saved whole, but seldom: the input log has what came since, and a
 * restart replays that. */
#pragma once

#include "cql/upgrade/upgrade.h"
#include "userspace/daemon/queries/standing_query.h"

/* Whether it can be saved now. */
bool saved_state_is_possible(const struct standing *query);
/* Puts all of it into the batch, in place of what the store has. */
bool saved_state_write(struct standing *query, struct error *error);
/* Has each query saved as soon as it can be. */
void saved_state_want_all(struct standing *queries);
/* What the store has is no longer true. Until the query is saved again, a restart starts it anew. */
bool saved_state_discard(struct standing *query, struct error *error);

struct seal_order {
	uint64_t stamp;     /* of the half that the batch ends with */
	bool last;          /* the daemon is stopping */
	size_t log_memory;  /* the most that a replay may need */
	size_t store_limit; /* max_history */
};

/* At the end of a cycle: saves the queries that are due, and puts the cycle's string of the log into the batch. */
bool saved_state_seal(struct standing_context *context, struct standing *queries, struct seal_order order,
		      struct error *error);

/* What was so when a query was saved, and must still be for its logged calls to mean the same. */
struct replay_terms {
	uint64_t scans, tables; /* hashes */
};

struct replay_terms saved_state_terms(const struct standing *query);
/* For each string that the store has of an open query, but those of its firing list. It sets `terms` if it has them.
 * The executor's strings of version 1 go to `old`. */
bool saved_state_restore(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size,
			 struct replay_terms *terms, struct old_checkpoint *old, struct error *error);
/* For the piece of the log that comes before its strings. Fails only without memory. */
bool saved_state_restore_ifaces(struct standing_context *context, const uint8_t *bytes, size_t size,
				struct error *error);
