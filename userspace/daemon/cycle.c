/* The cycle, which takes each packet from the kernel's tables to the store exactly once, wherever the daemon is killed.
 *
 * TERMS
 *   half     One of the two buffers of every kernel table. Packets count in the live half while the other is read.
 *   switch   Making the other half live, and waiting until no program is in the old one.
 *   stamp    The number that a half gets as it goes live. Clearing the half sets it to 0.
 *   call     One piece of a query's input: rows, a gap, an advance of time. Each query has a queue of numbered calls.
 *   log      The calls of all registered queries since they last saved their whole state (input/input_log.h).
 *   batch    What one SQLite transaction commits: answers, a string of the log, any saved state, and the marks.
 *   marks    How far the daemon has got, and above all `sequence`, the stamp of the last half in the batch.
 *   seal     Ending a half's part of the batch, by adding its log string and moving the marks (commit_seal.c).
 *
 * STATES
 *                switch               half copied              answers in, or due
 *       IDLE ------------> READING ---------------> ANSWERING -------------------> COMMITTING
 *        ^                                                            seal              |
 *        +--------------------------------- clear the half -----------------------------+
 *                                                       committed, failed, or a second has passed
 *
 *   IDLE        Waits for the next switch. Just before it, the requests that add and remove queries are carried out.
 *   READING     Copies the old half into the queues, and into the log.
 *   ANSWERING   Waits a moment, so that the half's answers are in its own batch. A query that lags is not waited for.
 *   COMMITTING  The writer's thread has the batch. If it is still busy with an earlier one, this state is skipped,
 *               and the batch goes on gathering.
 *   Queries get time slices in every state (time_slices.c).
 *
 * INVARIANTS
 *   1. A half's stamp and all of its calls are in one transaction.
 *   2. A half is cleared only after that transaction. So a kill leaves either the half or its calls, and recovery reads
 *      the half only if its stamp is above the stored one. The exception is a store that fails or stalls: the half is
 *      cleared so that counting can go on, and a kill before the next commit shows as a jump in stamps, which is a gap.
 *   3. A query's saved state and the logged calls after it give its state as of the stored stamp. A query that gives
 *      way is saved in the batch of the answers that this gives; until then a restart replays what it was dropping.
 *      One that fails has its state dropped in the same batch, and a restart begins it anew, with a gap.
 *   4. The answers of a call are stored all together, in the transaction that records the call as answered. A replay
 *      makes answered calls again but discards their answers, so none is stored or announced twice.
 *   5. A replay may have other memory than the first run, and so evict other groups. Each run marks what it lacks
 *      itself, and an alert takes its firing groups from the stored events, so the result is sound either way.
 *   6. A query begins and ends at a switch. It ends in the batch of its last half, and its kernel tables stay until
 *      that batch has been committed.
 *   7. No query can hold up the cycle for more than a bounded time. One that falls too far behind gives way,
 *      unless it is behind with rows whose feed can wait (queries/query_work.h).
 */
#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "userspace/daemon/alerts/alerting.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/work_source.h"
#include "userspace/kernel/clock.h"

#define COMMIT_TIMEOUT SECOND /* then the counting goes on without the store */
#define LAST_TIMEOUT (10 * SECOND)
#define LONGEST_ANSWERING (500 * MILLISECOND)
#define LAST_ANSWERING (2 * SECOND) /* when the daemon stops. What is left then is in the log for the next one. */
/* The CPU time in which a query that is removed must catch up and give its last answers, and more for each byte held.
 */
#define LEAVING_WORK (500 * MILLISECOND)
#define LEAVING_WORK_PER_BYTE 4
#define LEAVING_WORK_IN_ALL (5 * SECOND) /* of the daemon, however many leave at once */
#define LOADER_TIMEOUT SECOND
#define LOADER_POLL (10 * MILLISECOND)
#define HOOKS_UNLIKE_ANY 2 /* their hashes are odd */

static void set_timer(struct cycle *cycle, int64_t time)
{
	sd_event_source_set_time(cycle->timer, (uint64_t)howmany(time, MICROSECOND));
	sd_event_source_set_enabled(cycle->timer, SD_EVENT_ONESHOT);
}

/* On the boot clock. */
static int64_t next_switch(const struct daemon *daemon)
{
	const struct monitor *monitor = daemon->monitor;
	int64_t delay = daemon->cycle.urged ? SWITCH_SOONEST : kernel_source_switch_delay(monitor, SECOND);

	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->executor)
			delay = MIN(delay, kernel_source_switch_delay(monitor, query->plan->slide));
	return monitor->control->ended[!monitor_live_half(monitor)] + delay;
}

void cycle_urge(struct daemon *daemon)
{
	daemon->cycle.urged = true;
	if (!daemon->cycle.last)
		daemon->cycle.answers_due = MIN(daemon->cycle.answers_due, clock_boot() + SWITCH_SOONEST);
	if (daemon->cycle.phase == PHASE_IDLE && daemon->ready)
		set_timer(&daemon->cycle, next_switch(daemon));
}

/* Says so when a trouble begins and when it ends. */
static void note_trouble(struct error *trouble, const struct error *now, const char *event, const char *meaning,
			 const char *over)
{
	if (now && (!trouble->kind || strcmp(now->message, trouble->message) != 0))
		journal_say(LOG_ERR, event, NULL, "%s: %s", meaning, now->message);
	else if (!now && trouble->kind)
		journal_say(LOG_NOTICE, event, NULL, "%s", over);
	if (now)
		*trouble = *now;
	else
		trouble->kind = ERROR_NONE;
}

/* The next half is in doubt, as after any change to the hooks. The marks tell that to a later daemon too. */
static void note_interruption(struct daemon *daemon)
{
	if (daemon->monitor->interrupted && daemon->marks.hooks)
		daemon->marks.hooks = HOOKS_UNLIKE_ANY;
	daemon->monitor->interrupted = false;
}

static void reconfigure(struct daemon *daemon)
{
	struct error error;

	note_trouble(&daemon->kernel_trouble, registry_reconfigure(&daemon->registry, &error) ? NULL : &error, "kernel",
		     "the kernel's program cannot be changed", "the kernel's program is up to date again");
	note_interruption(daemon);
}

/* Before the first flip there is no program to give, and the daemon is not ready until there is. A program array that
 * stays empty makes the windows short. */
static bool open_prog_arrays(struct prog_array_owner *prog_array_owner, unsigned prog_arrays, struct error *error)
{
	struct daemon *daemon = DAEMON_OF(prog_array_owner, cycle.prog_array_owner);

	(void)error;
	daemon->registry.prog_arrays |= prog_arrays;
	if (daemon->cycle.started && daemon->monitor->open_prog_arrays != daemon->registry.prog_arrays)
		reconfigure(daemon);
	return true;
}

/* Hooks may have changed at any time since the last switch, so all of that is in doubt. */
static void note_gaps(struct daemon *daemon, bool unsure)
{
	const struct watch_summary *hooks = watch_list_summary(daemon->hooks.list);
	const struct monitor *monitor = daemon->monitor;
	struct half half = standing_old_half(&daemon->registry.context);
	int64_t until = monitor->control->began[monitor_live_half(monitor)] + half.epoch;
	uint64_t hash = hooks->prog_arrays & ~monitor->open_prog_arrays && monitor->configured ? 0 : hooks->hash;
	bool disturbed = unsure || !hash || hash != daemon->marks.hooks;

	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		if (!query->progress.reads_half || !query->scan_count)
			continue;
		if (disturbed)
			work_queue_call(query, call_gap((struct gap){ .from = daemon->marks.time,
								      .to = until,
								      .quality = QUALITY_SHORT,
								      .unwatched = !daemon->marks.hooks }));
		kernel_source_note_hooks(&query->kernel_source, daemon->hooks.list, daemon->marks.time, until);
	}
	daemon->marks.hooks = hash;
}

/* After the last batch has been sealed, no more answers may enter it. */
void cycle_wake(struct daemon *daemon)
{
	struct cycle *cycle = &daemon->cycle;
	bool sealed_last = cycle->last && (cycle->phase == PHASE_COMMITTING || cycle->phase == PHASE_IDLE);
	bool needed = !sealed_last && (cycle->phase == PHASE_ANSWERING || slices_are_needed(daemon));
	int code = sd_event_source_set_enabled(cycle->worker, needed ? SD_EVENT_ON : SD_EVENT_OFF);
	struct error error;

	if (code < 0 && !error_system(&error, -code, "the event loop failed"))
		daemon_abort(daemon, &error);
}

static bool begin_reading(struct daemon *daemon, bool unsure, struct error *error)
{
	struct registry *registry = &daemon->registry;

	registry->context.sequence = standing_old_half(&daemon->registry.context).stamp;
	if (!half_reader_begin(&registry->context, registry->queries, error))
		return false;
	buffer_free(&registry->context.spare_rows, &registry->context.input);
	note_gaps(daemon, unsure);
	daemon->cycle.phase = PHASE_READING;
	sd_event_source_set_enabled(daemon->cycle.timer, SD_EVENT_OFF); /* a request may have urged the next switch */
	cycle_wake(daemon);
	return true;
}

static bool start_queries(struct daemon *daemon, struct error *error)
{
	struct monitor *monitor = daemon->monitor;

	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		if (query->state != STANDING_STARTING || query->leaving)
			continue;
		query->state = STANDING_RUNNING;
		query->stored.since = monitor_half(monitor, monitor_live_half(monitor)).stamp;
		query->previewed = monitor_half(monitor, monitor_live_half(monitor)).began;
		if (query->executor)
			kernel_source_start(&query->kernel_source, monitor);
		if (query->executor && query->revived)
			work_queue_call(query, call_gap((struct gap){ .from = query->previewed,
								      .to = query->previewed + 1,
								      .quality = QUALITY_SHORT }));
		if (!query->stored.id) {
			notices_say(&query->notices, "listening through the daemon, on %s",
				    daemon->hooks.hash ? "the loader's interfaces"
						       : "nothing yet; see pktql-load attach");
			continue;
		}
		journal_say(LOG_INFO, "query-added", query->name,
			    query->executor ? "query %s is counting" : "%s is defined", query->name);
		if (!batch_add_query(daemon->registry.context.batch, &query->stored, &query->plan->heading, error))
			return false;
	}
	return true;
}

/* False if the loader is at work, and worth waiting for. `unsure` is set if the hooks could not be read. */
static bool read_hooks(struct daemon *daemon, bool *unsure)
{
	struct cycle *cycle = &daemon->cycle;
	struct error error;
	bool busy = false, read = hooks_refresh(&daemon->hooks, &busy, &error);
	const struct watch_summary *hooks = watch_list_summary(daemon->hooks.list);

	if (!read && !cycle->hooks_unread)
		journal_say(LOG_ERR, "hooks", NULL, "%s", error.message);
	cycle->hooks_unread = !read;
	*unsure = !read || busy;
	busy |= !read && !cycle->started; /* no hook is known yet, and to go on would empty them all */
	/* An interface that is away may want its program array again, and one that is refused does at every try. */
	daemon->registry.prog_arrays = hooks->prog_arrays | (hooks->waiting ? daemon->registry.prog_arrays : 0);
	cycle->busy_since = !busy ? 0 : cycle->busy_since ? cycle->busy_since : clock_boot();
	return !busy || clock_boot() - cycle->busy_since >= LOADER_TIMEOUT;
}

static bool begin_cycle(struct daemon *daemon, struct error *error)
{
	struct cycle *cycle = &daemon->cycle;
	struct monitor *monitor = daemon->monitor;
	bool unsure;

	if (!read_hooks(daemon, &unsure)) {
		set_timer(cycle, clock_boot() + LOADER_POLL);
		return true;
	}
	/* A half that the last daemon left comes before all else. */
	if (standing_old_half(&daemon->registry.context).stamp) {
		uint64_t hooks = daemon->marks.hooks;

		if (!begin_reading(daemon, unsure, error))
			return false;
		daemon->marks.hooks = hooks; /* a change puts the live half in doubt too */
		cycle->urged = true;
		return true;
	}
	cycle->urged = false;
	cycle->last = cycle->stopping;
	if (!cycle->started)
		reload_at_start(daemon);
	cycle->started = true;
	request_queue_run(daemon);
	if (!cycle->last)
		reload_retry_failed(daemon);
	/* The requests may have taken long, and what the hooks did meanwhile belongs to this half. */
	if (!hooks_refresh(&daemon->hooks, &(bool){ false }, &(struct error){ 0 }))
		unsure = true;
	daemon->registry.prog_arrays |= watch_list_summary(daemon->hooks.list)->prog_arrays;
	note_interruption(daemon);
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		query->leaving |= query->wants_to_leave || (cycle->last && !query->stored.id);
	if (!monitor->configured || monitor->open_prog_arrays != daemon->registry.prog_arrays)
		reconfigure(daemon);
	if (!monitor->configured) {
		*error = daemon->kernel_trouble;
		return false;
	}
	sd_event_source_set_enabled(cycle->ring, SD_EVENT_OFF);
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		cycle->urged |= query->executor && kernel_source_steer(&query->kernel_source, monitor);
	monitor_flip(monitor, kernel_source_next_epoch(monitor, &daemon->notices));
	if (!start_queries(daemon, error) || !monitor_wait(monitor, error) || !begin_reading(daemon, unsure, error))
		return false;
	watch_list_acknowledge(daemon->hooks.list);
	return true;
}

static bool commit(struct daemon *daemon, struct error *error)
{
	struct cycle *cycle = &daemon->cycle;
	struct batch *next = daemon_new_batch(daemon, error);

	if (!next)
		return false;
	cycle->submitted = daemon->marks.sequence;
	cycle->in_flight = daemon->registry.context.batch;
	daemon->registry.pool.in_flight = batch_memory(cycle->in_flight);
	daemon->registry.context.batch = next;
	batch_set_marks(cycle->in_flight, &daemon->marks);
	writer_retain(daemon->writer, &daemon->config.retention);
	writer_submit(daemon->writer, cycle->in_flight, daemon->config.max_history);
	return true;
}

static void end_cycle(struct daemon *daemon)
{
	struct cycle *cycle = &daemon->cycle;

	monitor_clear(daemon->monitor);
	cycle->phase = PHASE_IDLE;
	health_notify(daemon);
	cycle_wake(daemon);
	request_queue_answer(daemon, NULL);
	feeding_serve(daemon);
	sd_event_source_set_enabled(cycle->ring, SD_EVENT_ONESHOT);
	sd_event_source_set_enabled(cycle->links, SD_EVENT_ONESHOT);
	set_timer(&daemon->cycle, next_switch(daemon));
	if (cycle->last)
		sd_event_exit(daemon->event, 0);
}

static void give_way_for_lag(struct standing *query)
{
	char cause[64];

	snprintf(cause, sizeof cause, "it is more than %d s behind",
		 (int)((query->queue.first->paced ? STALL_LIMIT : LAG_LIMIT) / SECOND));
	work_give_way(query, cause);
}

static void end_reading(struct daemon *daemon)
{
	struct cycle *cycle = &daemon->cycle;
	int64_t now = clock_boot(), wait = MIN(MAX(next_switch(daemon) - now, SWITCH_SOONEST), LONGEST_ANSWERING);

	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		if (work_is_overdue(query))
			give_way_for_lag(query);
	half_reader_end(&daemon->registry.context, daemon->registry.queries);
	cycle->answers_due = now + (cycle->last ? LAST_ANSWERING : wait);
	cycle->answering_began = daemon->registry.context.work_clock;
	cycle->phase = PHASE_ANSWERING;
}

/* A registered query must end in the batch of its last half. If it cannot catch up soon, what it lacks is a gap. */
static bool waits_for_leaving(const struct cycle *cycle, struct standing *query)
{
	struct error why;

	if (!query->leaving || !query->stored.id || !work_is_pending(query))
		return false;
	if (query->progress.backlog_work < LEAVING_WORK + (int64_t)query->memory * LEAVING_WORK_PER_BYTE &&
	    query->context->work_clock - cycle->answering_began < LEAVING_WORK_IN_ALL)
		return true;
	error_set(&why, ERROR_RUNTIME, "it was removed while it was behind, so its last answers are missing");
	query->cut_short = true;
	standing_fail(query, &why);
	return false;
}

static bool waits_for_answers(struct daemon *daemon)
{
	const struct cycle *cycle = &daemon->cycle;
	bool in_time = clock_boot() < cycle->answers_due, waits = false;

	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		waits |= waits_for_leaving(cycle, query) ||
			 (in_time && work_is_pending(query) && (cycle->last || !query->progress.lagging));
	return waits;
}

/* Tables grow before the commit, because one that spills is costly. */
static bool begin_committing(struct daemon *daemon, struct error *error)
{
	struct cycle *cycle = &daemon->cycle;

	if (cycle->started)
		reconfigure(daemon);
	if (cycle->in_flight && !cycle->last) {
		end_cycle(daemon);
		return true;
	}
	cycle->phase = PHASE_COMMITTING;
	set_timer(cycle, clock_boot() + (cycle->last ? LAST_TIMEOUT : COMMIT_TIMEOUT));
	if (!cycle->in_flight && !commit(daemon, error))
		return false;
	feeding_serve(daemon);
	return true;
}

static bool work(struct daemon *daemon, struct error *error)
{
	const struct standing_context *context = &daemon->registry.context;

	if (!slices_run_next(daemon, error))
		return false;
	if (daemon->cycle.phase == PHASE_READING && !context->reader.next)
		end_reading(daemon);
	feeding_serve(daemon);

	bool answered = daemon->cycle.phase == PHASE_ANSWERING && !waits_for_answers(daemon);

	if (context->fatal.kind) {
		*error = context->fatal;
		return false;
	}
	return !answered || (commit_seal(daemon, error) && begin_committing(daemon, error));
}

static int on_work(sd_event_source *source, int descriptor, uint32_t events, void *userdata)
{
	struct error error;

	(void)source, (void)descriptor, (void)events;
	if (work(userdata, &error))
		cycle_wake(userdata);
	else
		daemon_abort(userdata, &error);
	return 0;
}

static bool collect(struct daemon *daemon, struct error *error)
{
	struct cycle *cycle = &daemon->cycle;
	struct batch *batch = cycle->in_flight;
	struct error failure;
	bool stored = writer_collect(daemon->writer, &daemon->store_bytes, &failure);

	cycle->in_flight = NULL;
	daemon->registry.pool.in_flight = 0;
	note_trouble(&daemon->store_trouble, stored ? NULL : &failure, "store",
		     "counting goes on, but nothing is being stored", "the store is being written again");
	daemon->failed_commits += !stored;
	alerting_note_commit(daemon, batch, stored);
	/* If it cannot be stored now, the half is better left to the next daemon. */
	if (!stored && cycle->last) {
		batch_free(batch);
		*error = failure;
		return false;
	}
	if (stored)
		batch_free(batch);
	else if (!batch_inherit(daemon->registry.context.batch, batch, failure.message, error))
		return false;
	for (struct standing *query = daemon->registry.queries, *next; stored && query; query = next) {
		next = query->next;
		if (query->ended && query->ended <= cycle->submitted && cycle->phase != PHASE_READING)
			registry_withdraw(&daemon->registry, query);
	}
	if (cycle->phase == PHASE_COMMITTING && cycle->submitted != daemon->marks.sequence)
		return commit(daemon, error);
	if (cycle->phase == PHASE_COMMITTING)
		end_cycle(daemon);
	return true;
}

static int on_commit(sd_event_source *source, int descriptor, uint32_t events, void *userdata)
{
	struct error error;

	(void)source, (void)descriptor, (void)events;
	if (!collect(userdata, &error))
		daemon_abort(userdata, &error);
	return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata)
{
	struct daemon *daemon = userdata;
	struct error error;

	(void)source, (void)time;
	if (daemon->cycle.phase == PHASE_IDLE) {
		if (!begin_cycle(daemon, &error))
			daemon_abort(daemon, &error);
		return 0;
	}
	assert(daemon->cycle.phase == PHASE_COMMITTING);
	error_set(&error, ERROR_RUNTIME, "the store has not finished a commit in time");
	if (daemon->cycle.last) {
		daemon_abort(daemon, &error);
		return 0;
	}
	if (!daemon->store_trouble.kind) /* else the cause is known */
		note_trouble(&daemon->store_trouble, &error, "store", "counting goes on, and answers wait in memory",
			     NULL);
	end_cycle(daemon);
	return 0;
}

static int on_ring(sd_event_source *source, int descriptor, uint32_t events, void *userdata)
{
	(void)source, (void)descriptor, (void)events;
	cycle_urge(userdata);
	return 0;
}

/* A new interface is best hooked before its first packet, and a mirror port that the host has begun to use must stop
 * discarding. So the news is followed at once if that disturbs nothing, and else by an early switch. */
static int on_links(sd_event_source *source, int descriptor, uint32_t events, void *userdata)
{
	struct daemon *daemon = userdata;
	bool busy = false;

	(void)descriptor, (void)events;
	if (daemon->ready && daemon->cycle.phase == PHASE_IDLE &&
	    clock_boot() >= watch_list_rested_at(daemon->hooks.list) &&
	    hooks_refresh(&daemon->hooks, &busy, &(struct error){ 0 }) && !busy)
		sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
	else
		cycle_urge(daemon);
	return 0;
}

bool cycle_start(struct daemon *daemon, struct error *error)
{
	struct cycle *cycle = &daemon->cycle;
	sd_event *event = daemon->event;
	int code = 0;

	cycle->prog_array_owner.open = open_prog_arrays;
	if (!hooks_open(&daemon->hooks, daemon->bpffs, &cycle->prog_array_owner, &daemon->notices, error))
		return false;
	daemon->monitor->kernel_structs = watch_list_kernel_structs(daemon->hooks.list);
	if ((code = sd_event_add_time(event, &cycle->timer, CLOCK_BOOTTIME, 0, 100, on_timer, daemon)) < 0 ||
	    (code = worker_add(event, &cycle->worker, on_work, daemon)) < 0 ||
	    (code = sd_event_add_io(event, &cycle->ring, daemon->monitor->ring.descriptor, EPOLLIN, on_ring, daemon)) <
		    0 ||
	    (code = sd_event_add_io(event, &cycle->links, watch_list_descriptor(daemon->hooks.list), EPOLLIN, on_links,
				    daemon)) < 0 ||
	    (code = sd_event_add_io(event, &cycle->committed, writer_descriptor(daemon->writer), EPOLLIN, on_commit,
				    daemon)) < 0)
		return error_system(error, -code, "cannot set up the event loop");
	sd_event_source_set_enabled(cycle->ring, SD_EVENT_OFF);
	sd_event_source_set_enabled(cycle->links, SD_EVENT_OFF);
	return true;
}

void cycle_close(struct daemon *daemon)
{
	struct cycle *cycle = &daemon->cycle;
	sd_event_source *sources[] = { cycle->timer, cycle->worker, cycle->ring, cycle->links, cycle->committed };

	for (size_t i = 0; i < LENGTH(sources); i++)
		sd_event_source_disable_unref(sources[i]);
	batch_free(cycle->in_flight);
}
