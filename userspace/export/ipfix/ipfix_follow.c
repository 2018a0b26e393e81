/* Exports a stored query. The cache is never saved: after a crash or a broken session, the stored windows since it was
 * last empty are played into a new one, and what had been sent is not sent again.
 *
 * The position is saved between windows. The records sent since then are counted after every message, with the batch
 * and the time up to which windows had been read (ipfix_progress.h). They are always the start of one sequence: what
 * those windows push out of the cache, and then all that it holds, stalest first. So a new session makes that whole
 * sequence again, skips as many as were counted, and goes on with an empty cache.
 *
 * When the clock is set back, new windows are stored among those that have been sent. Their batches tell them apart.
 * They go past the cache, which is then emptied so that no rebuilding meets them. */
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/export/ipfix/ipfix.h"
#include "userspace/kernel/clock.h"
#include "userspace/store/read/history.h"

#define POLL_INTERVAL (250 * MILLISECOND)
#define REPLAY_LIMIT (600 * SECOND) /* the cache is emptied this often, to bound what must be played again */
#define DAEMON_LAG (10 * SECOND)
#define NO_BATCH_YET INT64_MAX /* what the store holds for the time before the position is not wanted */

struct pursuit {
	struct sink sink;
	struct ipfix_observer observer;
	struct ipfix *ipfix;
	const char *state_dir, *name;
	struct position *position;
	int progress_file;
	struct ipfix_progress
		progress;           /* as the session began, or the position was saved: where a failure goes back to */
	struct ipfix_limits limits; /* that were asked for */
	bool resuming;              /* the records that `progress` counts are being made again */
	uint64_t failures;          /* in a row */
	int64_t heard;              /* when the store last had news, on the boot clock */
	bool behind;                /* the last news was late */

	/* Of the play under way. */
	const struct history *history;
	struct history_news news;
	int64_t cached, passed; /* how far the cache had got, and any session */
	bool any_late;
	struct tick tick;
	enum { COURSE_SKIP, COURSE_CACHE, COURSE_LATE } course;
};

static bool is_rebuilding(const struct ipfix *ipfix)
{
	return ipfix->reached < ipfix->sent;
}

static bool write_progress(const struct pursuit *pursuit, const struct ipfix_progress *progress, struct error *error)
{
	return ipfix_progress_write(pursuit->progress_file, pursuit->position, progress, error);
}

static bool note_sent(struct ipfix_observer *observer, struct error *error)
{
	const struct pursuit *pursuit = CONTAINER_OF(observer, struct pursuit, observer);
	const struct ipfix *ipfix = pursuit->ipfix;
	struct ipfix_progress progress = {
		.limits = ipfix->limits,
		.batch = pursuit->news.batch,
		.until = MAX(ipfix->tick.end, pursuit->progress.until),
		.sent = ipfix->made,
	};

	return write_progress(pursuit, &progress, error);
}

static bool clear_progress(struct pursuit *pursuit, struct error *error)
{
	pursuit->ipfix->made = pursuit->ipfix->skipped = (struct ipfix_count){ 0 };
	pursuit->progress = ipfix_progress_at(pursuit->position, pursuit->limits);
	return write_progress(pursuit, &pursuit->progress, error);
}

static bool save_position(struct pursuit *pursuit, struct error *error)
{
	return position_save(pursuit->position, error) && clear_progress(pursuit, error);
}

/* Between windows. */
static bool save(struct pursuit *pursuit, struct error *error)
{
	struct ipfix *ipfix = pursuit->ipfix;
	struct position *position = pursuit->position;

	if (is_rebuilding(ipfix))
		return true;
	if ((pursuit->any_late || ipfix->reached - ipfix->since >= MAX(REPLAY_LIMIT, ipfix->limits.active)) &&
	    !ipfix_drain(ipfix, error))
		return false;
	if (!ipfix_session_confirm(&ipfix->session, error))
		return false;
	/* A collector that restarts between windows refuses nothing, and has no templates. */
	ipfix_session_refresh(&ipfix->session);

	int64_t since = ipfix_cache_is_empty(ipfix->cache) ? ipfix->reached : ipfix->since;

	if (position->id == since && position->time == ipfix->reached && !pursuit->any_late &&
	    position->told != NO_BATCH_YET && !ipfix->made.records)
		return true;
	pursuit->any_late = false;
	pursuit->failures = 0;
	position->id = since;
	position->time = ipfix->reached;
	position->told = (int64_t)pursuit->news.batch;
	return save_position(pursuit, error);
}

/* The position moves only when a later window begins, as the one before may have come twice. */
static bool begin_window(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct pursuit *pursuit = (struct pursuit *)sink;
	struct ipfix *ipfix = pursuit->ipfix;
	uint64_t batch = history_batch(pursuit->history);
	bool between = tick->end > ipfix->reached && !pursuit->resuming && !is_rebuilding(ipfix);

	if (between && !save(pursuit, error))
		return false;
	if (between && !pursuit->any_late && cancel_has_come(ipfix->session.cancel)) {
		error->kind = ERROR_NONE;
		return false;
	}
	pursuit->tick = *tick;
	if (batch > pursuit->news.batch || (pursuit->resuming && tick->end > pursuit->progress.until))
		pursuit->course = COURSE_SKIP;
	else if (tick->end <= pursuit->passed && batch > (uint64_t)pursuit->position->told)
		pursuit->course = COURSE_LATE;
	else
		pursuit->course = tick->end <= pursuit->cached ? COURSE_SKIP : COURSE_CACHE;
	return pursuit->course != COURSE_CACHE || ipfix->sink.begin(&ipfix->sink, tick, error);
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct pursuit *pursuit = (struct pursuit *)sink;

	if (pursuit->course == COURSE_LATE)
		return ipfix_send_late(pursuit->ipfix, &pursuit->tick, values, grade, error);
	return pursuit->course == COURSE_SKIP || pursuit->ipfix->sink.row(&pursuit->ipfix->sink, values, grade, error);
}

static bool end_window(struct sink *sink, struct error *error)
{
	struct pursuit *pursuit = (struct pursuit *)sink;

	return pursuit->course != COURSE_CACHE || pursuit->ipfix->sink.end(&pursuit->ipfix->sink, error);
}

static bool play_news(struct pursuit *pursuit, struct history *history, bool replaced, struct error *error)
{
	struct ipfix *ipfix = pursuit->ipfix;
	const struct history_news *late = &pursuit->news;
	int64_t from, to;
	bool complete;

	pursuit->history = history;
	pursuit->cached = ipfix->reached;
	pursuit->passed = MAX(ipfix->reached, ipfix->sent);
	if (!history_span(history, &from, &to, error) ||
	    !history_find_late(history, (uint64_t)pursuit->position->told, pursuit->passed, &pursuit->news, error))
		return false;

	bool news = to > ipfix->reached && to > from;

	pursuit->any_late = late->from < late->to;
	if ((news || pursuit->any_late || !replaced) && !ipfix_rows_bind(&ipfix->rows, history_heading(history), error))
		return false;
	if (!news && !pursuit->any_late)
		return pursuit->position->told != NO_BATCH_YET || save(pursuit, error);
	if (pursuit->any_late && !pursuit->behind)
		notices_say(
			ipfix->session.notices,
			"the clock was set back; until it has caught up, each window's flows are records of their own");
	pursuit->behind = pursuit->any_late;
	history_limit(history, pursuit->any_late ? MIN(late->from, ipfix->reached) : ipfix->reached,
		      !pursuit->any_late ? to
		      : news             ? MAX(to, late->to)
					 : late->to);
	if (!history_play(history, &pursuit->sink, ipfix->session.notices, &complete, error))
		return !error->kind;
	pursuit->heard = clock_boot();
	if (!news)
		to = ipfix->reached;
	/* A rebuilding has to end, or the late ones would come again at the next look. */
	return ipfix_advance(ipfix, pursuit->any_late ? MAX(to, pursuit->passed) : to, error) && save(pursuit, error);
}

static bool drain(struct pursuit *pursuit, struct error *error)
{
	return is_rebuilding(pursuit->ipfix) || (ipfix_drain(pursuit->ipfix, error) && save(pursuit, error));
}

/* A definition that has been replaced must not bar the way to the next, even if it is gone or is no flow query. */
static bool play_definition(struct pursuit *pursuit, int64_t *next, struct error *error)
{
	int64_t made = pursuit->position->origin;
	struct history *history = history_open_made(pursuit->state_dir, pursuit->name, made, next, error);
	bool good = history && play_news(pursuit, history, *next, error);
	bool passed_over = !good && *next && error->kind == ERROR_USAGE;
	char text[VALUE_TEXT_SIZE];

	if (passed_over && history)
		notices_say(pursuit->ipfix->session.notices, "the definition of '%s' from %s is not sent: %s",
			    pursuit->name, time_text(made, text), error->message);
	history_close(history);
	return good || passed_over;
}

/* Time starts again with each definition, as its first window may be the last of the one before. */
static bool enter_definition(struct pursuit *pursuit, int64_t made, struct error *error)
{
	struct position *position = pursuit->position;
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	if (!drain(pursuit, error))
		return false;
	if (!position->origin)
		position->seen = position->time;
	else if (position->time < made)
		notices_say(
			pursuit->ipfix->session.notices,
			"gap: answers from %s to %s are missing: no flow query was registered, or they have expired",
			time_text(position->time, from), time_text(made, to));
	position->origin = made;
	position->told = made >= position->seen || position->time > position->seen ? 0 : NO_BATCH_YET;
	position->id = position->time = MAX(made, position->seen);
	pursuit->news.batch = (uint64_t)position->told;
	return save_position(pursuit, error) && ipfix_start(pursuit->ipfix, position->id, position->time, error);
}

static bool catch_up(struct pursuit *pursuit, struct error *error)
{
	for (int64_t next; play_definition(pursuit, &next, error);) {
		if (!next || cancel_has_come(pursuit->ipfix->session.cancel))
			return true;
		if (!enter_definition(pursuit, next, error))
			return false;
	}
	return false;
}

/* Makes the records of `progress` again, and sends the rest of them. */
static bool finish_sequence(struct pursuit *pursuit, struct history *history, struct error *error)
{
	struct ipfix *ipfix = pursuit->ipfix;
	const struct position *position = pursuit->position;
	const struct ipfix_progress *progress = &pursuit->progress;
	struct history_news *late = &pursuit->news;
	bool complete;

	ipfix->limits = progress->limits;
	if (!ipfix_start(ipfix, position->id, position->time, error) ||
	    !ipfix_rows_bind(&ipfix->rows, history_heading(history), error) ||
	    !history_find_late(history, (uint64_t)position->told, position->time, late, error))
		return false;
	ipfix->skipped = progress->sent;
	pursuit->history = history;
	pursuit->cached = position->id;
	pursuit->passed = position->time;
	pursuit->any_late = false;
	pursuit->news.batch = MIN(pursuit->news.batch, progress->batch);
	history_limit(history, late->from < late->to ? MIN(late->from, position->id) : position->id, progress->until);
	if (!history_play(history, &pursuit->sink, ipfix->session.notices, &complete, error) ||
	    !ipfix_advance(ipfix, progress->until, error) || !ipfix_drain(ipfix, error))
		return false;
	ipfix->diverged = ipfix->made.records < ipfix->skipped.records;
	return !ipfix->diverged && save(pursuit, error);
}

static bool are_same_limits(struct ipfix_limits a, struct ipfix_limits b)
{
	return a.active == b.active && a.idle == b.idle && a.flows == b.flows;
}

/* Completes what an earlier session left half done. A cache that it had not sent must be rebuilt with its limits. */
static bool resume(struct pursuit *pursuit, struct error *error)
{
	struct ipfix *ipfix = pursuit->ipfix;
	const struct position *position = pursuit->position;
	struct ipfix_progress *progress = &pursuit->progress;

	while (progress->sent.records ||
	       (position->id < position->time && !are_same_limits(progress->limits, pursuit->limits))) {
		int64_t next;
		struct history *history =
			history_open_made(pursuit->state_dir, pursuit->name, position->origin, &next, error);

		if (!history && error->kind == ERROR_USAGE) /* the definition has expired, with all its windows */
			break;
		pursuit->resuming = true;

		bool good = history && finish_sequence(pursuit, history, error);

		pursuit->resuming = false;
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
	ipfix->limits = pursuit->limits;
	return clear_progress(pursuit, error);
}

/* One session, until the ending. Flows time out by the store's time, which stands still while the daemon is away. */
static bool serve(struct pursuit *pursuit, struct error *error)
{
	struct ipfix *ipfix = pursuit->ipfix;
	const struct position *position = pursuit->position;

	if (!ipfix_session_open(&ipfix->session, error))
		return false;
	if (pursuit->failures)
		notices_say(ipfix->session.notices, "sending to %s again", ipfix->session.collector->name);
	if (!resume(pursuit, error) || !ipfix_start(ipfix, position->id, position->time, error))
		return false;
	pursuit->heard = clock_boot();
	do {
		int64_t patience = ipfix->limits.idle + DAEMON_LAG + ipfix->tick.end - ipfix->tick.start;

		if (!catch_up(pursuit, error) || (clock_boot() - pursuit->heard > patience && !drain(pursuit, error)))
			return false;
	} while (cancel_sleep(ipfix->session.cancel, POLL_INTERVAL));
	return drain(pursuit, error);
}

/* What a failing collector was sent since the last confirmation may be lost, so it counts as unsent again. A
 * damaged store is waited for too, as the daemon salvages it. */
static bool serve_until_cancel(struct pursuit *pursuit, struct error *error)
{
	const struct ipfix_session *session = &pursuit->ipfix->session;

	while (!serve(pursuit, error)) {
		if (!session->failed && error->store_damaged)
			ipfix_session_close(&pursuit->ipfix->session);
		else if (!session->failed ||
			 (!session->delivered && !write_progress(pursuit, &pursuit->progress, error)))
			return false;
		notices_say(session->notices, "%s; the flows wait in the store", error->message);
		if (!cancel_sleep(session->cancel, backoff_delay(++pursuit->failures)))
			return error_set(error, ERROR_INCOMPLETE,
					 "stopped while %s was failing; the next run sends what it has not taken",
					 session->collector->name);
	}
	return true;
}

bool ipfix_follow(struct ipfix *ipfix, const char *state_dir, const char *name, struct position *position,
		  struct error *error)
{
	struct pursuit pursuit = { .sink = { begin_window, take_row, end_window },
				   .observer.sent = note_sent,
				   .ipfix = ipfix,
				   .state_dir = state_dir,
				   .name = name,
				   .position = position,
				   .progress_file = ipfix_progress_open(position, error),
				   .limits = ipfix->limits,
				   .news.batch = (uint64_t)position->told };

	if (pursuit.progress_file < 0)
		return false;
	pursuit.progress = ipfix_progress_read(pursuit.progress_file, position, pursuit.limits);
	ipfix->rows.live = true;
	ipfix->session.observer = &pursuit.observer;

	bool good = serve_until_cancel(&pursuit, error);

	ipfix->session.observer = NULL;
	close(pursuit.progress_file);
	return good;
}
