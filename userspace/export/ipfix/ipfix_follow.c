/* Exports a stored query as IPFIX. The flow cache is never saved. After a crash or a broken session, the windows stored
 * since it was last empty are replayed into a new cache, and records that were already sent are skipped.
 *
 * The position is saved between windows. The records sent since then are counted after every message, together with the
 * batch and time up to which windows had been read (ipfix_progress.h). Those records are always a prefix of one
 * deterministic sequence: the flows that those windows push out of the cache, followed by the rest of the cache, least
 * recently used first. So a new session generates that sequence again, skips as many records as were counted, and
 * continues with an empty cache.
 *
 * After the clock is set back, new windows are stored among those already sent, and are recognised by their batch
 * numbers. These late windows bypass the cache. The cache is then emptied, so that no replay includes them. */
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/export/ipfix/ipfix.h"
#include "userspace/kernel/clock.h"
#include "userspace/store/read/history.h"

#define POLL_INTERVAL (250 * MILLISECOND)
#define REPLAY_LIMIT (600 * SECOND)       /* the cache is emptied this often, to limit how much a replay reads */
#define SAVE_INTERVAL (200 * MILLISECOND) /* in a backlog; ten times what a save waits for a UDP refusal */
#define DAEMON_LAG (10 * SECOND)
#define NO_BATCH_YET INT64_MAX /* for `told`: skip whatever is already stored for the time before the position */

struct store_export {
	struct sink sink;
	struct ipfix_observer observer;
	struct ipfix *ipfix;
	const char *state_dir, *name;
	struct position *position;
	int progress_file;
	struct ipfix_progress
		progress; /* as of the session's start or the last saved position; a failure goes back to this */
	struct ipfix_limits limits; /* those that the user asked for */
	bool resuming;              /* the records that `progress` counts are being generated again */
	uint64_t failures;          /* in a row */
	int64_t last_window_at;     /* when the store last had new windows, on the boot clock */
	int64_t saved_at;           /* when the position was last saved, likewise */
	bool behind;                /* the last new windows were late ones */

	/* The state of the current pass over the history. */
	const struct history *history;
	struct history_news news;
	int64_t cached, passed; /* the time that the cache had reached, and the latest time that any session had */
	bool any_late;
	struct tick tick;
	enum { WINDOW_SKIP, WINDOW_CACHE, WINDOW_LATE } action;
};

static bool is_rebuilding(const struct ipfix *ipfix)
{
	return ipfix->reached < ipfix->sent;
}

static bool write_progress(const struct store_export *export, const struct ipfix_progress *progress,
			   struct error *error)
{
	return ipfix_progress_write(export->progress_file, export->position, progress, error);
}

static bool note_sent(struct ipfix_observer *observer, struct error *error)
{
	const struct store_export *export = CONTAINER_OF(observer, struct store_export, observer);
	const struct ipfix *ipfix = export->ipfix;
	struct ipfix_progress progress = {
		.limits = ipfix->limits,
		.batch = export->news.batch,
		.until = MAX(ipfix->tick.end, export->progress.until),
		.sent = ipfix->made,
	};

	return write_progress(export, &progress, error);
}

static bool clear_progress(struct store_export *export, struct error *error)
{
	export->ipfix->made = export->ipfix->skipped = (struct ipfix_count){ 0 };
	export->progress = ipfix_progress_at(export->position, export->limits);
	return write_progress(export, &export->progress, error);
}

static bool save_position(struct store_export *export, struct error *error)
{
	return position_save(export->position, error) && clear_progress(export, error);
}

static bool must_drain(const struct store_export *export)
{
	const struct ipfix *ipfix = export->ipfix;

	return export->any_late || ipfix->reached - ipfix->since >= MAX(REPLAY_LIMIT, ipfix->limits.active);
}

/* Saves the position. Call it only between windows. */
static bool save(struct store_export *export, struct error *error)
{
	struct ipfix *ipfix = export->ipfix;
	struct position *position = export->position;

	if (is_rebuilding(ipfix))
		return true;
	if (must_drain(export) && !ipfix_drain(ipfix, error))
		return false;
	if (!ipfix_session_confirm(&ipfix->session, error))
		return false;
	/* A UDP collector may have restarted unnoticed between windows, and lost the templates. */
	ipfix_session_refresh(&ipfix->session);
	export->saved_at = clock_boot();

	int64_t since = ipfix_cache_is_empty(ipfix->cache) ? ipfix->reached : ipfix->since;

	if (position->id == since && position->time == ipfix->reached && !export->any_late &&
	    position->told != NO_BATCH_YET && !ipfix->made.records)
		return true;
	export->any_late = false;
	export->failures = 0;
	position->id = since;
	position->time = ipfix->reached;
	position->told = (int64_t) export->news.batch;
	return save_position(export, error);
}

/* Between two windows. Over UDP, the small windows of a backlog share a save, but each still follows the templates. */
static bool save_if_due(struct store_export *export, struct error *error)
{
	struct ipfix_session *session = &export->ipfix->session;

	if (session->collector->tcp || must_drain(export) || clock_boot() - export->saved_at >= SAVE_INTERVAL)
		return save(export, error);
	ipfix_session_refresh(session);
	return ipfix_session_flush(session, error);
}

/* The position is saved only when a later window begins, because after the clock is set back the same window can come
 * twice. */
static bool begin_window(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct store_export *export = CONTAINER_OF(sink, struct store_export, sink);
	struct ipfix *ipfix = export->ipfix;
	uint64_t batch = history_batch(export->history);
	bool between = tick->end > ipfix->reached && !export->resuming && !is_rebuilding(ipfix);

	if (between && !save_if_due(export, error))
		return false;
	if (between && !export->any_late && cancel_has_come(ipfix->session.cancel)) {
		error->kind = ERROR_NONE;
		return false;
	}
	export->tick = *tick;
	if (batch > export->news.batch || (export->resuming && tick->end > export->progress.until))
		export->action = WINDOW_SKIP;
	else if (tick->end <= export->passed && batch > (uint64_t) export->position->told)
		export->action = WINDOW_LATE;
	else
		export->action = tick->end <= export->cached ? WINDOW_SKIP : WINDOW_CACHE;
	return export->action != WINDOW_CACHE || ipfix->sink.begin(&ipfix->sink, tick, error);
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct store_export *export = CONTAINER_OF(sink, struct store_export, sink);

	if (export->action == WINDOW_LATE)
		return ipfix_send_late(export->ipfix, &export->tick, values, grade, error);
	return export->action == WINDOW_SKIP || export->ipfix->sink.row(&export->ipfix->sink, values, grade, error);
}

static bool end_window(struct sink *sink, struct error *error)
{
	struct store_export *export = CONTAINER_OF(sink, struct store_export, sink);

	return export->action != WINDOW_CACHE || export->ipfix->sink.end(&export->ipfix->sink, error);
}

static bool play_news(struct store_export *export, struct history *history, bool replaced, struct error *error)
{
	struct ipfix *ipfix = export->ipfix;
	const struct history_news *late = &export->news;
	int64_t from, to;
	bool complete;

	export->history = history;
	export->cached = ipfix->reached;
	export->passed = MAX(ipfix->reached, ipfix->sent);
	if (!history_span(history, &from, &to, error) ||
	    !history_find_late(history, (uint64_t) export->position->told, export->passed, &export->news, error))
		return false;

	bool news = to > ipfix->reached && to > from;

	export->any_late = late->from < late->to;
	if ((news || export->any_late || !replaced) && !ipfix_rows_bind(&ipfix->rows, history_heading(history), error))
		return false;
	if (!news && !export->any_late)
		return export->position->told != NO_BATCH_YET || save(export, error);
	if (export->any_late && !export->behind)
		notices_say(
			ipfix->session.notices,
			"the clock was set back; until it has caught up, each window's flows are records of their own");
	export->behind = export->any_late;
	history_limit(history, export->any_late ? MIN(late->from, ipfix->reached) : ipfix->reached,
		      !export->any_late ? to
		      : news            ? MAX(to, late->to)
					: late->to);
	if (!history_play(history, &export->sink, ipfix->session.notices, &complete, error))
		return !error->kind;
	export->last_window_at = clock_boot();
	if (!news)
		to = ipfix->reached;
	/* After late windows the replay must be completed, or the next pass would send them again. */
	return ipfix_advance(ipfix, export->any_late ? MAX(to, export->passed) : to, error) && save(export, error);
}

static bool drain(struct store_export *export, struct error *error)
{
	return is_rebuilding(export->ipfix) || (ipfix_drain(export->ipfix, error) && save(export, error));
}

/* A definition that has been replaced is skipped if it has expired or is not a flow query, so that it does not block
 * the next. */
static bool play_definition(struct store_export *export, int64_t *next, struct error *error)
{
	int64_t made = export->position->origin;
	struct history *history = history_open_made(export->state_dir, export->name, made, next, error);
	bool good = history && play_news(export, history, *next, error);
	bool passed_over = !good && *next && error->kind == ERROR_USAGE;
	char text[VALUE_TEXT_SIZE];

	if (passed_over && history)
		notices_say(export->ipfix->session.notices, "the definition of '%s' from %s is not sent: %s",
			    export->name, time_text(made, text), error->message);
	history_close(history);
	return good || passed_over;
}

/* Moves on to the definition that was made at `made`. Time restarts, because its first window may be the same as the
 * previous definition's last. */
static bool enter_definition(struct store_export *export, int64_t made, struct error *error)
{
	struct position *position = export->position;
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	if (!drain(export, error))
		return false;
	if (!position->origin)
		position->seen = position->time;
	else if (position->time < made)
		notices_say(
			export->ipfix->session.notices,
			"gap: answers from %s to %s are missing: no flow query was registered, or they have expired",
			time_text(position->time, from), time_text(made, to));
	position->origin = made;
	position->told = made >= position->seen || position->time > position->seen ? 0 : NO_BATCH_YET;
	position->id = position->time = MAX(made, position->seen);
	export->news.batch = (uint64_t)position->told;
	return save_position(export, error) && ipfix_start(export->ipfix, position->id, position->time, error);
}

static bool catch_up(struct store_export *export, struct error *error)
{
	for (int64_t next; play_definition(export, &next, error);) {
		if (!next || cancel_has_come(export->ipfix->session.cancel))
			return true;
		if (!enter_definition(export, next, error))
			return false;
	}
	return false;
}

/* Generates again the sequence that `progress` describes, and sends the records that were not sent. */
static bool finish_sequence(struct store_export *export, struct history *history, struct error *error)
{
	struct ipfix *ipfix = export->ipfix;
	const struct position *position = export->position;
	const struct ipfix_progress *progress = &export->progress;
	struct history_news *late = &export->news;
	bool complete;

	ipfix->limits = progress->limits;
	if (!ipfix_start(ipfix, position->id, position->time, error) ||
	    !ipfix_rows_bind(&ipfix->rows, history_heading(history), error) ||
	    !history_find_late(history, (uint64_t)position->told, position->time, late, error))
		return false;
	ipfix->skipped = progress->sent;
	export->history = history;
	export->cached = position->id;
	export->passed = position->time;
	export->any_late = false;
	export->news.batch = MIN(export->news.batch, progress->batch);
	history_limit(history, late->from < late->to ? MIN(late->from, position->id) : position->id, progress->until);
	if (!history_play(history, &export->sink, ipfix->session.notices, &complete, error) ||
	    !ipfix_advance(ipfix, progress->until, error) || !ipfix_drain(ipfix, error))
		return false;
	ipfix->diverged = ipfix->made.records < ipfix->skipped.records;
	return !ipfix->diverged && save(export, error);
}

static bool are_same_limits(struct ipfix_limits a, struct ipfix_limits b)
{
	return a.active == b.active && a.idle == b.idle && a.flows == b.flows;
}

/* Completes what an earlier session left unfinished. A cache that it had not sent must be rebuilt with that session's
 * limits. */
static bool resume(struct store_export *export, struct error *error)
{
	struct ipfix *ipfix = export->ipfix;
	const struct position *position = export->position;
	struct ipfix_progress *progress = &export->progress;

	while (progress->sent.records ||
	       (position->id < position->time && !are_same_limits(progress->limits, export->limits))) {
		int64_t next;
		struct history *history =
			history_open_made(export->state_dir, export->name, position->origin, &next, error);

		if (!history && error->kind == ERROR_USAGE) /* the definition has expired, with all its windows */
			break;
		export->resuming = true;

		bool good = history && finish_sequence(export, history, error);

		export->resuming = false;
		history_close(history);
		if (good)
			break;
		if (!history || !ipfix->diverged)
			return false;
		notices_say(ipfix->session.notices,
			    "some stored windows have expired or changed since they were being sent, so up to %" PRIu64
			    " records may come twice",
			    progress->sent.records);
		progress->sent = (struct ipfix_count){ 0 };
	}
	ipfix->limits = export->limits;
	return clear_progress(export, error);
}

/* Runs one session until it is cancelled. Flows time out by the store's time, which stands still while the daemon is
 * stopped, so the cache is also emptied after a long silence. */
static bool serve(struct store_export *export, struct error *error)
{
	struct ipfix *ipfix = export->ipfix;
	const struct position *position = export->position;

	if (!ipfix_session_open(&ipfix->session, error))
		return false;
	if (export->failures)
		notices_say(ipfix->session.notices, "sending to %s again", ipfix->session.collector->name);
	if (!resume(export, error) || !ipfix_start(ipfix, position->id, position->time, error))
		return false;
	export->last_window_at = clock_boot();
	do {
		int64_t silence_limit = ipfix->limits.idle + DAEMON_LAG + ipfix->tick.end - ipfix->tick.start;

		if (!catch_up(export, error) ||
		    (clock_boot() - export->last_window_at > silence_limit && !drain(export, error)))
			return false;
	} while (cancel_sleep(ipfix->session.cancel, POLL_INTERVAL));
	return drain(export, error);
}

/* Retries sessions with backoff. What a failing collector was sent since the last confirmation may be lost, so it
 * counts as unsent again. A damaged store is retried too, because the daemon salvages it. */
static bool serve_until_cancel(struct store_export *export, struct error *error)
{
	const struct ipfix_session *session = &export->ipfix->session;

	while (!serve(export, error)) {
		if (!session->failed && error->store_damaged)
			ipfix_session_close(&export->ipfix->session);
		else if (!session->failed || (!session->delivered && !write_progress(export, &export->progress, error)))
			return false;
		notices_say(session->notices, "%s; the flows wait in the store", error->message);
		if (!cancel_sleep(session->cancel, backoff_delay(++export->failures)))
			return error_set(error, ERROR_INCOMPLETE,
					 "stopped while %s was failing; the next run sends what it has not taken",
					 session->collector->name);
	}
	return true;
}

bool ipfix_follow(struct ipfix *ipfix, const char *state_dir, const char *name, struct position *position,
		  struct error *error)
{
	struct store_export export = { .sink = { .begin = begin_window, .row = take_row, .end = end_window },
				       .observer.sent = note_sent,
				       .ipfix = ipfix,
				       .state_dir = state_dir,
				       .name = name,
				       .position = position,
				       .progress_file = ipfix_progress_open(position, error),
				       .limits = ipfix->limits,
				       .news.batch = (uint64_t)position->told };

	if (export.progress_file < 0)
		return false;
	export.progress = ipfix_progress_read(export.progress_file, position, export.limits);
	ipfix->rows.live = true;
	ipfix->session.observer = &export.observer;

	bool good = serve_until_cancel(&export, error);

	ipfix->session.observer = NULL;
	close(export.progress_file);
	return good;
}
