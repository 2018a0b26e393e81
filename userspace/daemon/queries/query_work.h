/* Runs one query: puts calls into its queue, makes them a time slice at a time, and gives way when it cannot keep up.
 *
 * Packets cannot wait for a slow query, but a feed can. So fed rows, and the calls that follow soon enough to hold
 * their ticks, are paced: the feed waits for them, and the query may take as long over them as it needs unless it
 * stalls. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

/* A query gives way once its oldest call has waited while the daemon did this much work. */
#define LAG_LIMIT (10 * SECOND)
/* If that call is paced, only once one tick or one batch of rows has had this much of its own CPU time. */
#define STALL_LIMIT (60 * SECOND)
/* A feed waits for the ticks that come this soon after its rows. */
#define FED_TICKS_WITHIN (10 * SECOND)

/* Queues a call, and logs it if the query is registered. Without memory it sets the context's `fatal`. */
void work_queue(struct standing *query, struct queued_call *call);
/* The same for a call with no rows. */
void work_queue_call(struct standing *query, struct executor_call call);
/* Call before fed rows are queued, to have them paced. */
void work_pace(struct standing *query);

bool work_is_pending(const struct standing *query);
/* Whether its executor is between two calls, and can be asked things or saved. */
bool work_is_between_calls(const struct standing *query);
/* Works until `deadline` on the boot clock, or until nothing is pending. Its executor may hold `memory` bytes. */
void work_slice(struct standing *query, size_t memory, int64_t deadline);

/* The daemon's work, in ns, since its oldest call was queued. */
int64_t work_lag(const struct standing *query);
/* Whether that is enough to tell users of. */
bool work_is_behind(const struct standing *query);
/* Whether it must give way. */
bool work_is_overdue(const struct standing *query);
/* While a half is read: drops the query's backlog, and has it mark that time as partial and carry on.
 * `cause` ends the message. */
void work_give_way(struct standing *query, const char *cause);
