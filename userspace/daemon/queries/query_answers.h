/* Takes a query's answers to its listeners and to the store.
 *
 * The answers of one call are held back until the call is complete, and then go into the batch together. So the
 * store has all of a call's answers or none, however many commits the call spans, and a replay knows which to leave
 * out. An alert's events get their ids at that moment, so that ids are stored in order. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

/* The sink for a query's executor. */
struct sink answers_sink(void);
/* The call under way is complete, or has been given up. */
bool answers_release(struct standing *query, struct error *error);
/* Stores a total's latest answer, which is else stored only once a minute. */
bool answers_store_latest(struct standing *query, struct error *error);
/* Frees all but what the batch has. */
/* For a query that is behind: tells the clients that wait for its first answer so, and lets them go. */
void answers_end_waits(struct standing *query);
void answers_free(struct standing *query);

/* Puts a block of an alert's events into the batch, and with it the alert's firing list as they leave it. */
bool answers_store_events(struct standing_context *context, int64_t alert, const struct heading *heading,
			  struct firing *firing, uint64_t sequence, struct block *events, struct error *error);
