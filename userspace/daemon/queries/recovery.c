/* Starts from what the store and the pinned tables hold, so that each packet is in the answers once. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/state/checkpoint_version.h"
#include "userspace/daemon/alerts/alerting.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/queries/saved_rows.h"
#include "userspace/daemon/queries/saved_state.h"
#include "userspace/store/write/batch_changes.h"

/* A query that is being brought back. */
struct restored {
	struct standing *query;
	struct replay_terms terms; /* as saved */
	uint64_t stamp;            /* of the last string of the log that has a section for it; or 0 */
	uint64_t last;             /* the last call that this section knows of */
};

struct recovery {
	struct store_reader reader;
	struct log_reader log_reader;
	struct daemon *daemon;
	struct standing *query;    /* whose pieces are coming; NULL if they are not wanted */
	const char *name;          /* of that query, even then */
	struct firing *firing;     /* and its firing list */
	struct buffer restored;    /* an array of them, in order of id */
	struct restored *logged;   /* whose section of the log is coming; NULL if that is not wanted */
	struct old_checkpoint old; /* of `query`, if its state is of version 1 */
	struct budget budget;
};

/* A lack of memory ends the daemon, which leaves a query's state to the next one. */
static bool is_lasting(const struct error *why, struct error *error)
{
	return !why->starved || error_no_memory(error);
}

/* The first cycle then starts it anew, as it does any registered query that has failed. */
static bool give_up_state(struct recovery *recovery, const struct error *why, struct error *error)
{
	struct error failure;

	if (!is_lasting(why, error))
		return false;
	error_set(&failure, ERROR_RUNTIME, "%s", why->message);
	standing_fail(recovery->query, &failure);
	recovery->query = NULL;
	return true;
}

static struct restored *last_restored(const struct recovery *recovery)
{
	return (struct restored *)(recovery->restored.bytes + recovery->restored.size) - 1;
}

static bool end_query(struct recovery *recovery, struct error *error)
{
	struct standing *query = recovery->query;
	struct error why;

	if (!query)
		return true;
	if (!(query->saved.version == CHECKPOINT_FIRST_VERSION ? upgrade_executor(query->executor, &recovery->old, &why)
							       : executor_restored(query->executor, &why)))
		return give_up_state(recovery, &why, error);
	query->memory = executor_memory(query->executor);
	query->progress.started = query->saved.valid = true;
	query->saved.wanted = query->saved.version != CHECKPOINT_VERSION;
	query->saved.first_string = LOG_FIRST_STRING;
	recovery->query = NULL;
	return saved_rows_pin(query, error);
}

static bool take_query(struct store_reader *reader, const struct stored_query *stored, struct error *error)
{
	struct recovery *recovery = CONTAINER_OF(reader, struct recovery, reader);
	struct registry *registry = &recovery->daemon->registry;
	struct error why;

	if (!end_query(recovery, error))
		return false;
	if (!strcmp(stored->name, MONITOR_ALERT)) {
		registry->context.monitor_alert = stored->id;
		recovery->name = MONITOR_ALERT;
		recovery->firing = &registry->context.blind_alerts;
		return true;
	}

	struct standing *query = registry_compile(registry, stored, &why);

	if (!query &&
	    !(is_lasting(&why, error) && (query = standing_new_uncompiled(&registry->context, stored, &why, error))))
		return false;
	registry_append(registry, query);
	recovery->name = query->name;
	recovery->firing = &query->firing;
	if (!query->plan)
		return true;
	query->state = STANDING_RUNNING;
	if (query->is_view)
		return true;
	recovery->query = query;
	old_checkpoint_free(&recovery->old);
	if (!standing_open(query, &why))
		return give_up_state(recovery, &why, error);
	if (!buffer_extend(&recovery->restored, sizeof(struct restored), &recovery->budget, error))
		return false;
	*last_restored(recovery) = (struct restored){ .query = query, .terms = saved_state_terms(query) };
	executor_set_memory(query->executor, registry_memory_share(registry, query));
	return true;
}

static bool take_piece(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error)
{
	struct recovery *recovery = CONTAINER_OF(reader, struct recovery, reader);
	struct error why;

	if (piece == PIECE_VERSION && !checkpoint_refuse_newer(recovery->name, bytes, size, error))
		return false;
	if (piece > PIECE_VERSION && piece <= PIECE_FIRING)
		return firing_restore(recovery->firing, piece, bytes, size, error);
	/* A seal changes with the query's tables, so with one a wrong checksum need not be damage. */
	if (recovery->query && !recovery->query->saved.seal && size &&
	    !checkpoint_verify(0, piece, bytes, &(size_t){ size }))
		store_note_damaged_state(recovery->daemon->store);
	return !recovery->query ||
	       saved_state_restore(recovery->query, piece, bytes, size, &last_restored(recovery)->terms, &recovery->old,
				   &why) ||
	       give_up_state(recovery, &why, error);
}

static void take_section(struct log_reader *reader, struct section_head head, uint64_t stamp)
{
	struct recovery *recovery = CONTAINER_OF(reader, struct recovery, log_reader);

	recovery->logged = NULL;
	changes_for_each(struct restored, restored, recovery->restored) {
		if (restored->query->stored.id != head.query)
			continue;
		restored->query->progress.reached = head.reached;
		if (!restored->query->executor)
			return;
		recovery->logged = restored;
		restored->stamp = stamp;
		restored->last = head.last;
		restored->query->progress.answered = MAX(restored->query->progress.answered, head.answered);
	}
}

/* Calls that the saved state includes are passed over. So are any after a missing one, which check_replay then finds.
 */
static bool take_call(struct log_reader *reader, const struct queued_call *call, struct error *error)
{
	const struct restored *restored = CONTAINER_OF(reader, struct recovery, log_reader)->logged;

	return !restored || call->number != restored->query->queue.added + 1 ||
	       input_queue_add(&restored->query->queue, call, error);
}

static bool take_log(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	struct recovery *recovery = CONTAINER_OF(reader, struct recovery, reader);
	struct standing_context *context = &recovery->daemon->registry.context;
	bool damaged = false;

	if (!end_query(recovery, error))
		return false;
	if (piece < LOG_FIRST_STRING && !saved_rows_has_piece(piece))
		return saved_state_restore_ifaces(context, bytes, size, error);
	if (!(saved_rows_has_piece(piece) ? saved_rows_restore(context, piece, bytes, size, &damaged, error)
					  : input_log_read(&context->log, piece, bytes, size, &context->input,
							   &recovery->log_reader, &damaged, error)))
		return false;
	if (damaged && size)
		store_note_damaged_state(recovery->daemon->store);
	return true;
}

/* The time of the halves whose answers have been stored, and that the query will now count again. */
static struct gap replayed_time(const struct standing *query)
{
	struct gap gap = { .quality = QUALITY_PARTIAL };

	for (const struct queued_call *call = query->queue.first; call; call = call->next) {
		if (call->call.kind == CALL_HALF && call->number <= query->progress.answered) {
			gap.from = gap.from ? gap.from : call->call.time;
			gap.to = call->call.until;
		}
	}
	return gap;
}

/* A query carries on only if the log has every call from its saved state to the last commit. Version 1 had no log. */
static void check_replay(const struct restored *restored, uint64_t committed)
{
	struct standing *query = restored->query;
	struct replay_terms terms = saved_state_terms(query);
	struct gap replayed = replayed_time(query);
	struct error why;

	if ((restored->stamp || query->saved.version != CHECKPOINT_FIRST_VERSION) &&
	    (restored->stamp != committed || restored->last != query->queue.added)) {
		error_set(&why, ERROR_RUNTIME, "the log of its input is damaged");
		standing_fail(query, &why);
	} else if (!saved_rows_are_whole(query)) {
		error_set(&why, ERROR_RUNTIME, "the stored rows of its window are damaged");
		standing_fail(query, &why);
	} else if (query->queue.first && terms.scans != restored->terms.scans) {
		error_set(&why, ERROR_RUNTIME,
			  "the log of its input is from a version of pktql that planned it differently");
		standing_fail(query, &why);
	} else if (terms.tables != restored->terms.tables) {
		query->saved.wanted = true;
		if (replayed.to - replayed.from <= 2 * SECOND)
			return;
		executor_gap(query->executor, replayed);
		notices_say(&query->notices,
			    "a table changed after the daemon was killed; the packets of its last %.0f s were matched "
			    "again "
			    "with the new rows, and answers that rest on them are partial",
			    (double)(replayed.to - replayed.from) / SECOND);
	}
}

static bool read_store(struct daemon *daemon, struct error *error)
{
	struct recovery recovery = { .reader = { .query = take_query, .piece = take_piece, .log = take_log },
				     .log_reader = { .section = take_section, .call = take_call },
				     .daemon = daemon,
				     .budget.limit = SIZE_MAX };
	bool good = store_recover(daemon->store, &daemon->marks, &daemon->registry.last_id, &recovery.reader, error) &&
		    end_query(&recovery, error);

	changes_for_each(struct restored, restored, recovery.restored)
		if (good && restored->query->executor)
			check_replay(restored, daemon->marks.sequence);
	free(recovery.restored.bytes);
	old_checkpoint_free(&recovery.old);
	return good;
}

/* The time from the last commit until the oldest half that is left was not watched, as far as anybody can know. */
static bool note_gap(struct daemon *daemon, int64_t until, const char *reason, struct error *error)
{
	struct stored_gap gap = { .from = daemon->marks.time, .to = until };
	struct executor_call call = { .kind = CALL_STEP,
				      .time = gap.from,
				      .until = until }; /* if the clock is behind */

	if (!daemon->marks.generation)
		return true;
	snprintf(gap.reason, sizeof gap.reason, "%s", reason);
	journal_say(LOG_WARNING, "gap", NULL, "nothing is known of the last %.1f s: %s",
		    (double)MAX(until - gap.from, 0) / SECOND, reason);
	if (until > gap.from)
		call = call_gap(
			(struct gap){ .from = gap.from, .to = until, .quality = QUALITY_SHORT, .unwatched = true });
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		work_queue_call(query, call);
	daemon->marks.time = until;
	return until <= gap.from || batch_add_gap(daemon->registry.context.batch, &gap, error);
}

/* Leaves the idle half with a stamp only if it has yet to be merged. */
static bool find_place(struct daemon *daemon, struct error *error)
{
	struct monitor *monitor = daemon->monitor;
	struct marks *marks = &daemon->marks;
	struct half live = monitor_half(monitor, monitor_live_half(monitor));
	struct half idle = monitor_half(monitor, !monitor_live_half(monitor));
	bool pending = idle.stamp > marks->sequence && idle.stamp < live.stamp;
	struct half oldest = pending ? idle : live;

	if (!monitor_wait(monitor, error))
		return false;
	if (!pending)
		monitor_clear(monitor);
	if (monitor->control->generation != marks->generation) {
		bool noted = note_gap(daemon, oldest.began, "the kernel's tables were gone, as after a reboot", error);

		marks->generation = monitor->control->generation;
		marks->hooks = 0; /* nothing is counted until there is a program */
		return noted;
	}
	return oldest.stamp == marks->sequence + 1 ||
	       note_gap(daemon, oldest.began,
			"the store lacks the latest commits: they failed or were lost, or it is an older copy", error);
}

/* One that is bad stays in force with its failure, for the queries that need it and for `status`. */
static bool load_tables(struct daemon *daemon, struct error *error)
{
	struct table_versions *table_versions = &daemon->registry.context.table_versions;

	registry_make_room_for_tables(&daemon->registry);

	struct loading *loading =
		loading_start(table_versions, daemon->options.config, &daemon->config, NULL, NULL, NULL, error);

	if (!loading)
		return false;
	loading_hand_over(loading);
	loading_free(loading);
	for (size_t i = 0; i < table_versions->current.count; i++)
		if (table_versions->current.tables[i]->failure.kind)
			journal_say(LOG_ERR, "bad-table", NULL, "%s; the queries that need it fail until a reload",
				    table_versions->current.tables[i]->failure.message);
	return true;
}

bool recovery_run(struct daemon *daemon, struct error *error)
{
	struct registry *registry = &daemon->registry;

	registry->context.shed_above = daemon->config.shed_above;
	registry->context.batch = daemon_new_batch(daemon, error);
	if (!registry->context.batch || !load_tables(daemon, error) || !read_store(daemon, error))
		return false;
	registry->context.sequence = daemon->marks.sequence + 1;
	registry->context.last_event = daemon->marks.events;
	if (!alerting_recover(daemon, error))
		return false;
	daemon->monitor = registry->context.monitor =
		monitor_open(sizing_shares(daemon->config.max_memory), daemon->bpffs, daemon->marks.generation,
			     daemon->marks.sequence + 1, error);
	if (!daemon->monitor)
		return false;
	for (const struct counter *counter = daemon->monitor->counters; counter; counter = counter->next)
		if (counter->manifest->table_group != JOINT_TABLE_GROUP)
			registry->next_table_group =
				MAX(registry->next_table_group, counter->manifest->table_group + 1);
	return find_place(daemon, error);
}
