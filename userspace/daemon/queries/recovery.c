/* Starts from what the store and the pinned tables hold, so that each packet is in the answers once. */
#include <stdio.h>
#include <sys/param.h>

#include "cql/exec/state/checkpoint_version.h"
#include "userspace/daemon/alerts/alerting.h"
#include "userspace/daemon/journal.h"

struct recovery {
	struct store_reader reader;
	struct daemon *daemon;
	struct standing *query; /* whose pieces are coming; NULL if they are not wanted */
	const char *name;       /* of that query, even then */
	struct firing *firing;  /* and its firing list */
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

/* With no allowance it claims only what it needs, and leaves the rest for those that have yet to be restored. */
static bool end_query(struct recovery *recovery, struct error *error)
{
	struct standing *query = recovery->query;
	struct error why;

	if (!query)
		return true;
	if (!executor_restored(query->executor, &why))
		return give_up_state(recovery, &why, error);
	executor_set_memory(query->executor,
			    (struct grant){ query->reserve, registry_grant(&recovery->daemon->registry, query).limit });
	recovery->query = NULL;
	return true;
}

static bool take_query(struct store_reader *reader, const struct stored_query *stored, struct error *error)
{
	struct recovery *recovery = (struct recovery *)reader;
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
	if (query->uncompiled)
		return true;
	query->state = STANDING_RUNNING;
	if (!plan_runs(query->plan))
		return true;
	recovery->query = query;
	if (!standing_open(query, &why))
		return give_up_state(recovery, &why, error);

	size_t limit = registry_grant(registry, query).limit; /* nothing gives way while it is restored */

	executor_set_memory(query->executor, (struct grant){ limit, limit });
	return true;
}

static bool take_piece(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error)
{
	struct recovery *recovery = (struct recovery *)reader;
	struct error why;

	if (piece == PIECE_VERSION && !checkpoint_refuse_newer(recovery->name, bytes, size, error))
		return false;
	if (piece > PIECE_VERSION && piece <= PIECE_FIRING)
		return firing_restore(recovery->firing, piece, bytes, size, error);
	/* A seal changes with the query's tables, so with one a wrong checksum need not be damage. */
	if (recovery->query && !recovery->query->seal && size && !checkpoint_verify(0, piece, bytes, &(size_t){ size }))
		store_note_damaged_state(recovery->daemon->store);
	return !recovery->query || standing_restore(recovery->query, piece, bytes, size, &why) ||
	       give_up_state(recovery, &why, error);
}

/* The time from the last commit until the oldest half that is left was not watched, as far as anybody can know. */
static bool note_gap(struct daemon *daemon, int64_t until, const char *reason, struct error *error)
{
	struct stored_gap gap = { 0, daemon->marks.time, .to = until };

	if (!daemon->marks.generation)
		return true;
	snprintf(gap.reason, sizeof gap.reason, "%s", reason);
	journal_say(LOG_WARNING, "gap", NULL, "nothing is known of the last %.1f s: %s",
		    (double)MAX(until - gap.from, 0) / SECOND, reason);
	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		struct error why;

		if (!query->executor)
			continue;
		executor_set_memory(query->executor, registry_grant(&daemon->registry, query));
		if (until > gap.from)
			executor_gap(query->executor, (struct gap){ gap.from, until, QUALITY_SHORT, true });
		else if (!executor_step(query->executor, gap.from, until - gap.from, &why)) /* the clock is behind */
			standing_fail(query, &why);
	}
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
	struct recovery recovery = { { take_query, take_piece }, .daemon = daemon };
	struct registry *registry = &daemon->registry;

	registry->context.shed_above = daemon->config.shed_above;
	registry->context.batch = daemon_new_batch(daemon, error);
	if (!registry->context.batch || !load_tables(daemon, error) ||
	    !store_recover(daemon->store, &daemon->marks, &registry->last_id, &recovery.reader, error) ||
	    !end_query(&recovery, error))
		return false;
	registry->context.last_event = daemon->marks.events;
	if (!alerting_recover(daemon, error))
		return false;
	daemon->monitor = registry->context.monitor =
		monitor_open(sizing_shares(daemon->config.max_memory), daemon->bpffs, daemon->marks.generation,
			     daemon->marks.sequence + 1, error);
	if (!daemon->monitor)
		return false;
	for (const struct counter *counter = daemon->monitor->counters; counter; counter = counter->next)
		registry->next_table_group = MAX(registry->next_table_group, counter->manifest->table_group + 1);
	return find_place(daemon, error);
}
