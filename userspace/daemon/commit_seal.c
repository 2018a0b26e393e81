/* Ends a half's part of the batch: notes what the queries lack, ends those that leave, logs the input, and moves the
 * marks. cycle.c has the protocol. */
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "userspace/daemon/alerts/alerting.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/queries/saved_rows.h"
#include "userspace/daemon/queries/saved_state.h"

struct packet_count {
	struct drain drain;
	uint64_t *seen;
};

static bool count_rows(struct drain *drain, const struct partials *partials, struct error *error)
{
	(void)error;
	for (size_t i = 0; i < partials->count; i++)
		*CONTAINER_OF(drain, struct packet_count, drain)->seen +=
			(uint64_t)partial_total(partials->layout->cells, partials->slots[i]);
	return true;
}

static bool count_loss(struct drain *drain, const struct loss *loss, struct error *error)
{
	(void)error;
	*CONTAINER_OF(drain, struct packet_count, drain)->seen += (uint64_t)loss->totals[0];
	return true;
}

static void mark_half(struct daemon *daemon)
{
	struct monitor *monitor = daemon->monitor;
	struct marks *marks = &daemon->marks;
	struct packet_count packet_count = { .drain = { .take = count_rows,
							.lose = count_loss,
							.scan_spec = &daemon->registry.packet_count->scans->scan_spec,
							.table_group = PACKET_COUNT_TABLE_GROUP },
					     .seen = &marks->seen };
	struct half half = standing_old_half(&daemon->registry.context);
	struct error none;

	for (drain_begin(&packet_count.drain, monitor, !monitor_live_half(monitor)); !packet_count.drain.done;)
		drain_on(&packet_count.drain, monitor, SIZE_MAX, &none);
	monitor_note_loads(monitor, &marks->spilled, &marks->unattributed);
	marks->events = daemon->registry.context.last_event;
	marks->sequence = half.stamp;
	marks->time = half.ended - half.epoch + monitor_epoch(monitor);
}

/* What a query held when it failed goes back to its last stored answer: a whole window, or a total's minute.
 * Of one that does not compile, only the store knows when that was. */
static int64_t lost_since(const struct standing *query, int64_t time)
{
	const struct plan *plan = query->plan;

	if (!plan)
		return GAP_FROM_LAST_ANSWER;
	time = query->progress.reached ? MIN(time, query->progress.reached) : time;

	int64_t since = plan->total ? time - time % TOTAL_STORED_EVERY : time;

	for (size_t i = 0; i < plan->schedule.count; i++)
		since = MIN(since, time - time % plan->schedule.slides[i]);
	return MAX(since, MIN(query->stored.made, time));
}

/* A query that has failed leaves a gap, and no state from which a restart could carry on as if it had not. */
static bool gather_query(struct daemon *daemon, struct standing *query, struct error *error)
{
	struct batch *batch = daemon->registry.context.batch;
	struct stored_gap gap = { .query = query->stored.id,
				  .from = daemon->marks.time,
				  .to = standing_old_half(&daemon->registry.context).ended,
				  .reason = "the query had failed" };

	if (!query->stored.id || query->unstored || query->state == STANDING_STARTING || query->ended)
		return true;
	if (query->cut_short)
		snprintf(gap.reason, sizeof gap.reason, "the query was removed while it was behind");
	if (query->state == STANDING_FAILED)
		gap.from = lost_since(query, gap.from);
	if (query->state == STANDING_FAILED &&
	    !(batch_add_gap(batch, &gap, error) && saved_state_discard(query, error)))
		return false;
	if (query->state != STANDING_FAILED && !daemon->hooks.hash && query->scan_count &&
	    standing_old_half(&daemon->registry.context).stamp >= query->stored.since) {
		snprintf(gap.reason, sizeof gap.reason, "no interface was attached");
		if (!batch_add_gap(batch, &gap, error))
			return false;
	}
	if (!query->leaving)
		return true;
	if (!registry_find(&daemon->registry, query->name)) /* else it goes on, started again or redefined */
		journal_say(LOG_INFO, "query-removed", query->name, "query %s has ended", query->name);
	return saved_rows_unpin(query, error) && batch_end_query(batch, query->stored.id, error);
}

/* A one-off query that is leaving gives its last answers in its own time. */
static bool end_queries(struct daemon *daemon, struct error *error)
{
	for (struct standing *query = daemon->registry.queries, *next; query; query = next) {
		next = query->next;
		if (!gather_query(daemon, query, error))
			return false;
		query->progress.lagging = work_is_pending(query);
		if (work_is_behind(query))
			answers_end_waits(query);
		query->progress.sealed = query->progress.reached;
		if (query->leaving && !query->ended && !(query->progress.input_ended && query->executor))
			query->ended = standing_old_half(&daemon->registry.context).stamp;
		if (query->ended && (!query->stored.id || query->state == STANDING_STARTING))
			registry_withdraw(&daemon->registry, query);
		else if (query->ended)
			standing_end(query);
	}
	return true;
}

bool commit_seal(struct daemon *daemon, struct error *error)
{
	struct registry *registry = &daemon->registry;
	struct standing_context *context = &registry->context;
	struct seal_order order = { .stamp = standing_old_half(&daemon->registry.context).stamp,
				    .last = daemon->cycle.last,
				    .log_memory = pool_input_limit(&registry->pool) / 2,
				    .store_limit = daemon->config.max_history };

	/* A salvage may have lost saved state or log, which the running queries can make good. */
	if (atomic_exchange(&daemon->store_damaged, false)) {
		saved_state_want_all(registry->queries);
		saved_rows_distrust(registry->queries);
	}
	if (!alerting_review(daemon, error) || !end_queries(daemon, error) ||
	    !saved_state_seal(context, registry->queries, order, error))
		return false;
	table_versions_free_unused(&context->table_versions, registry->queries);
	mark_half(daemon);
	context->sequence = order.stamp + 1;
	return true;
}
