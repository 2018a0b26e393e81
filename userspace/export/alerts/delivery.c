#include "userspace/export/alerts/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/sink/firing_list.h"
#include "cql/types/arena.h"
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/alert_events_unstored.h"
#include "userspace/export/alerts/shell_command.h"
#include "userspace/kernel/clock.h"

enum outcome {
	ACCEPTED,
	REJECTED,    /* the destination answered with an error that may be about this event */
	UNAVAILABLE, /* it did not answer, or its error is about its own state */
};

enum {
	/* Consecutive failures before later events are offered. They take about 4 s and 30 s, plus any timeouts. */
	TRIES_IF_REJECTED = 5,
	TRIES_IF_UNAVAILABLE = 8,
	/* How many later events are offered after each further failure. The number doubles each time. */
	FIRST_OFFERS = 8,
	MOST_OFFERS = 64,
	/* An event counts as refused if it is rejected this many times in a row after a later one was accepted, or if
	 * it fails in any way after each of this many later acceptances. */
	PROOFS = 3,
	REFUSED_FILE_LIMIT = 16 << 20,
};

/* How often newly stored events are probed while one is failing. */
#define PROBE_INTERVAL_IF_REJECTED SECOND
#define PROBE_INTERVAL_IF_UNAVAILABLE (10 * SECOND)

/* Identifies an event. Its time is included, because a new store uses the same ids again. */
struct identity {
	struct event_mark mark;
	uint64_t alert, group; /* hashes of the alert's name, and of that with the group's key */
};

/* An event, ready to be sent. */
struct message {
	struct identity identity;
	char *json;
	size_t size;
};

static bool is_about_the_server(long status)
{
	return status < 400 || status == 401 || status == 407 || status == 408 || status == 429 ||
	       (status >= 502 && status <= 504);
}

static enum outcome try_once(const struct delivery *delivery, const struct message *message, struct error *failure)
{
	int64_t start = clock_boot();
	long status = 0;

	if (delivery->http && !http_post(delivery->http, message->json, message->size, &status, failure))
		return is_about_the_server(status) ? UNAVAILABLE : REJECTED;
	if (!delivery->http && !shell_run(delivery->command, message->json, message->size, delivery->timeout, failure))
		return clock_boot() - start >= delivery->timeout ? UNAVAILABLE : REJECTED;
	return ACCEPTED;
}

/* Hashes the alert's name rather than its definition, because the name is all that a destination sees. */
static bool identify(const struct event *event, struct identity *identity, struct error *error)
{
	const struct value *name = &event->values[EVENT_ALERT];
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer key = { 0 };
	bool good = event_put_value(&key, name, &budget, error);

	*identity = (struct identity){ .mark = { .id = event->values[EVENT_ID].integer,
						 .time = event->values[EVENT_TIME].integer },
				       .alert = good ? XXH3_64bits(key.bytes, key.size) : 0 };
	good = good && event_put_group(&key, event->heading, event->values, &budget, error);
	identity->group = good ? XXH3_64bits(key.bytes, key.size) : 0;
	free(key.bytes);
	return good;
}

static struct entry *find_group(const struct delivery *delivery, const struct identity *event)
{
	return hash_table_find(&delivery->groups, (const uint8_t *)&event->group, sizeof event->group);
}

static bool was_accepted_early(const struct delivery *delivery, const struct identity *event)
{
	return hash_table_find(&delivery->early, (const uint8_t *)&event->mark, sizeof event->mark);
}

/* Whether an event that was accepted early can be skipped. It cannot if an earlier event of its group was accepted
 * after it, as the destination would be left with the wrong state. */
static bool is_done(const struct delivery *delivery, const struct identity *event)
{
	return was_accepted_early(delivery, event) && find_group(delivery, event)->words[0] >= event->mark.id;
}

/* Records that an event was accepted ahead of its turn, so that it is skipped when its turn comes. */
static bool note_early(struct delivery *delivery, const struct identity *event, struct error *error)
{
	if (!delivery->early.budget) {
		delivery->budget.limit = SIZE_MAX;
		delivery->early.budget = &delivery->budget;
		delivery->groups =
			(struct hash_table){ .word_count = 1, .seed = random_u64(), .budget = &delivery->budget };
	}

	struct entry *group =
		hash_table_enter(&delivery->groups, (const uint8_t *)&event->group, sizeof event->group, error);

	if (!group)
		return false;
	group->words[0] = event->mark.id;
	delivery->last_early = MAX(delivery->last_early, event->mark.id);
	return hash_table_enter(&delivery->early, (const uint8_t *)&event->mark, sizeof event->mark, error);
}

/* The state of one event's retries, and of the later events that are offered between them. */
struct attempt {
	struct event_visitor visitor;
	struct delivery *delivery;
	const struct message *message;
	uint64_t failures;
	uint64_t rejections;      /* consecutive ones, since a later event was accepted */
	uint64_t times_overtaken; /* the number of tries after which a later event was accepted */
	bool overtaken;           /* a later event has been accepted since the last try */
	int64_t offered;          /* the id of the last event that was offered in order */
	int offers, offers_left;
	enum outcome outcome; /* of the last offer */
	struct error failure;
};

/* Sets `wanted` to whether the event should be offered. Fails with ERROR_NONE if cancelled. */
static bool decide_offer(const struct delivery *delivery, const struct event *event, struct identity *identity,
			 bool *wanted, struct error *error)
{
	error->kind = ERROR_NONE;
	if (cancel_has_come(delivery->cancel) || !identify(event, identity, error))
		return false;
	*wanted = event_is_chosen(delivery->choice, event) && !was_accepted_early(delivery, identity);
	return true;
}

static bool offer(struct attempt *attempt, const struct event *event, const struct identity *identity,
		  struct error *error)
{
	struct delivery *delivery = attempt->delivery;
	struct message message = { .identity = *identity };
	struct error ignored;

	message.json = event_json(event, &message.size, error);
	if (!message.json)
		return false;
	attempt->outcome = try_once(delivery, &message, &ignored);
	free(message.json);
	if (attempt->outcome != ACCEPTED)
		return true;
	notices_say(delivery->notices, "event %" PRId64 " was delivered ahead of event %" PRId64, identity->mark.id,
		    attempt->message->identity.mark.id);
	delivery->accepted_past = MAX(delivery->accepted_past, identity->mark.id);
	attempt->overtaken = true;
	return note_early(delivery, identity, error);
}

static bool offer_in_order(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct attempt *attempt = CONTAINER_OF(visitor, struct attempt, visitor);
	struct identity identity;
	bool wanted;

	if (!decide_offer(attempt->delivery, event, &identity, &wanted, error) || !attempt->offers_left)
		return false;
	if (!wanted)
		return true;
	if (!offer(attempt, event, &identity, error))
		return false;
	attempt->offers_left = attempt->outcome == REJECTED ? attempt->offers_left - 1 : 0;
	return true;
}

/* Visits the events after `*id`, and advances `*id`. */
static bool visit_events_after(const struct delivery *delivery, int64_t *id, int64_t last,
			       struct event_visitor *visitor, struct error *error)
{
	struct event_reader reader = { .state_dir = delivery->state_dir, .mark = { .id = *id, .time = INT64_MAX } };
	bool good = *id >= last || events_read(&reader, last, visitor, error) || !error->kind;

	*id = reader.mark.id;
	return good;
}

/* A probe looks through all the later events, however many there are. It offers each alert's events until one fails,
 * and finally the newest event of all. So a destination that accepts nothing gets one request for each alert, plus
 * one. */
struct probe {
	struct event_visitor visitor;
	struct attempt *attempt;
	struct hash_table failed; /* the alerts that have failed, whose events are skipped */
	int64_t newest;           /* the last skipped event; 0 if a later one was offered */
	int offers_left;
};

static bool probe_event(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct probe *probe = CONTAINER_OF(visitor, struct probe, visitor);
	struct attempt *attempt = probe->attempt;
	struct identity identity;
	const uint8_t *alert = (const uint8_t *)&identity.alert;
	bool wanted;

	if (!decide_offer(attempt->delivery, event, &identity, &wanted, error) || !probe->offers_left)
		return false;
	if (!wanted)
		return true;
	probe->newest = hash_table_find(&probe->failed, alert, sizeof identity.alert) ? identity.mark.id : 0;
	if (probe->newest)
		return true;
	if (!offer(attempt, event, &identity, error))
		return false;
	probe->offers_left = attempt->outcome == UNAVAILABLE ? 0 : probe->offers_left - (attempt->outcome == ACCEPTED);
	return attempt->outcome == ACCEPTED || hash_table_enter(&probe->failed, alert, sizeof identity.alert, error);
}

/* Probes the events that no earlier probe has seen. The failing event's own alert counts as failed. A damaged store is
 * not an error here: reading the next event in order will report it. */
static bool probe_later(struct attempt *attempt, struct error *error)
{
	struct delivery *delivery = attempt->delivery;
	const struct identity *own = &attempt->message->identity;
	struct budget budget = { .limit = SIZE_MAX };
	struct probe probe = {
		.visitor.visit = probe_event, .attempt = attempt, .failed.budget = &budget, .offers_left = MOST_OFFERS
	};
	int64_t last;

	delivery->probed = MAX(delivery->probed, own->mark.id);

	bool good = events_last(delivery->state_dir, &last, error) &&
		    hash_table_enter(&probe.failed, (const uint8_t *)&own->alert, sizeof own->alert, error) &&
		    visit_events_after(delivery, &delivery->probed, last, &probe.visitor, error);

	hash_table_free(&probe.failed);
	if (good && probe.newest)
		good = visit_events_after(delivery, &(int64_t){ probe.newest - 1 }, probe.newest, &probe.visitor,
					  error);
	hash_table_free(&probe.failed);
	delivery->probed_at = clock_boot();
	return good || error->store_damaged;
}

/* Offers some later events in order, continuing from the last one offered and wrapping around. If none is accepted,
 * probes the rest. */
static bool offer_later(struct attempt *attempt, struct error *error)
{
	struct delivery *delivery = attempt->delivery;
	int64_t last;

	if (!events_last(delivery->state_dir, &last, error))
		return error->store_damaged;
	if (attempt->offered >= last)
		attempt->offered = attempt->message->identity.mark.id;
	attempt->offers = MIN(MAX(2 * attempt->offers, FIRST_OFFERS), MOST_OFFERS);
	attempt->offers_left = attempt->offers;
	if (!visit_events_after(delivery, &attempt->offered, last, &attempt->visitor, error))
		return error->store_damaged;
	delivery->probed = attempt->offered;
	delivery->probed_at = clock_boot();
	return attempt->overtaken || probe_later(attempt, error);
}

/* Once later events are being offered, new ones are probed during the wait, so that they are not delayed by the
 * backoff. */
static bool wait_for_next_try(struct attempt *attempt, int64_t delay, int64_t probe_interval, struct error *error)
{
	const struct delivery *delivery = attempt->delivery;
	int64_t end = clock_boot() + delay;

	while (cancel_sleep(delivery->cancel, MIN(end - clock_boot(), PROBE_INTERVAL_IF_REJECTED / 4))) {
		if (attempt->offers && !attempt->overtaken && clock_boot() - delivery->probed_at >= probe_interval &&
		    !probe_later(attempt, error))
			return false;
		if (attempt->overtaken || clock_boot() >= end)
			return true;
	}
	error->kind = ERROR_NONE;
	return false;
}

/* A full file is renamed to FILE.old, so the two stay within twice the limit. */
static bool append_refused(const char *path, const char *json, size_t size)
{
	char old[PATH_MAX + sizeof ".old"];
	struct stat status;

	snprintf(old, sizeof old, "%s.old", path);
	if (!stat(path, &status) && status.st_size >= REFUSED_FILE_LIMIT && rename(path, old))
		return false;

	int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	errno = file < 0 ? errno : ENOSPC; /* a short write does not set errno */

	bool good = file >= 0 && write(file, json, size) == (ssize_t)size && !fdatasync(file);

	if (file >= 0)
		close(file);
	return good;
}

static void set_aside(const struct attempt *attempt)
{
	struct delivery *delivery = attempt->delivery;
	const struct message *message = attempt->message;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s.refused", delivery->position.path);

	const char *trouble = append_refused(path, message->json, message->size) ? NULL : strerror(errno);

	delivery->refused++;
	notices_say(delivery->notices,
		    "event %" PRId64 " is refused, although later ones are taken: %s; it %s set aside in %s%s%s",
		    message->identity.mark.id, attempt->failure.message,
		    trouble ? "is only in the store, and cannot be" : "has been", path, trouble ? ": " : "",
		    trouble ? trouble : "");
}

static bool is_like_last_refusal(const struct attempt *attempt)
{
	const struct delivery *delivery = attempt->delivery;

	return delivery->refusal.kind && delivery->refused_alert == attempt->message->identity.alert &&
	       !strcmp(delivery->refusal.message, attempt->failure.message);
}

/* After a failure: offers later events if there have been enough failures, and then waits. */
static bool prepare_next_try(struct attempt *attempt, enum outcome outcome, struct error *error)
{
	bool rejected = outcome == REJECTED;
	uint64_t tries_before_offers = !rejected                       ? TRIES_IF_UNAVAILABLE
				       : is_like_last_refusal(attempt) ? 1
								       : TRIES_IF_REJECTED;
	int64_t delay = backoff_delay(attempt->rejections ? attempt->rejections : attempt->failures);

	attempt->overtaken = false;
	if (!attempt->rejections && attempt->failures >= tries_before_offers && !offer_later(attempt, error))
		return false;
	if (attempt->overtaken)
		delay = 0;
	notices_say(attempt->delivery->notices, "event %" PRId64 " was not delivered: %s; trying again in %.1fs",
		    attempt->message->identity.mark.id, attempt->failure.message, (double)delay / SECOND);
	if (!wait_for_next_try(attempt, delay, rejected ? PROBE_INTERVAL_IF_REJECTED : PROBE_INTERVAL_IF_UNAVAILABLE,
			       error))
		return false;
	attempt->times_overtaken += attempt->overtaken;
	return true;
}

/* One rejection is enough if it has the same alert and the same error as the last refused event. */
static bool is_refused(const struct attempt *attempt)
{
	return attempt->rejections >= PROOFS || attempt->times_overtaken >= PROOFS ||
	       (attempt->rejections && is_like_last_refusal(attempt));
}

static void forget_proof(struct delivery *delivery)
{
	delivery->accepted_past = 0;
	delivery->refusal.kind = ERROR_NONE;
}

/* Retries one event until it is accepted or refused. New events are probed meanwhile, so a long run of refused events
 * does not delay them. */
static bool keep_trying(struct delivery *delivery, const struct message *message, struct error *error)
{
	int64_t id = message->identity.mark.id;
	struct attempt attempt = {
		.visitor.visit = offer_in_order, .delivery = delivery, .message = message, .offered = id
	};

	for (enum outcome outcome; (outcome = try_once(delivery, message, &attempt.failure)) != ACCEPTED;) {
		attempt.failures++;
		if (attempt.failures == 1 && delivery->refusal.kind &&
		    strcmp(delivery->refusal.message, attempt.failure.message) != 0)
			forget_proof(delivery); /* the destination may have gone down since */
		attempt.rejections = outcome == REJECTED && delivery->accepted_past > id ? attempt.rejections + 1 : 0;
		if (is_refused(&attempt)) {
			set_aside(&attempt);
			delivery->refusal = attempt.failure;
			delivery->refused_alert = message->identity.alert;
			return clock_boot() - delivery->probed_at < PROBE_INTERVAL_IF_REJECTED ||
			       probe_later(&attempt, error);
		}
		if (!prepare_next_try(&attempt, outcome, error))
			return false;
	}
	if (attempt.failures)
		notices_say(delivery->notices, "event %" PRId64 " was delivered at try %" PRIu64, id,
			    attempt.failures + 1);
	if (attempt.failures || !delivery->refusal.kind)
		forget_proof(delivery); /* the earlier failures were the destination's, not the events' */

	struct entry *group = find_group(delivery, &message->identity);

	if (group)
		group->words[0] = id;
	return true;
}

static bool send_unless_done(struct delivery *delivery, const struct event *event, struct identity *identity,
			     struct error *error)
{
	if (!identify(event, identity, error))
		return false;
	if (is_done(delivery, identity))
		return true;

	struct message message = { .identity = *identity };

	message.json = event_json(event, &message.size, error);

	bool good = message.json && keep_trying(delivery, &message, error);

	free(message.json);
	return good;
}

bool delivery_send_ahead(struct delivery *delivery, const struct event *event, struct error *error)
{
	struct identity identity;

	return send_unless_done(delivery, event, &identity, error) && note_early(delivery, &identity, error);
}

bool delivery_send(struct delivery *delivery, const struct event *event, struct event_mark mark, struct error *error)
{
	/* Save one now, so that a restart finds a position even if this event is never accepted. */
	if (delivery->position.fresh)
		delivery_save_position(delivery, mark);
	if (!send_unless_done(delivery, event, &(struct identity){ 0 }, error))
		return false;
	delivery_save_position(delivery, event_mark_after(mark, event));
	return true;
}

void delivery_save_position(struct delivery *delivery, struct event_mark mark)
{
	struct position *position = &delivery->position;
	bool behind = delivery->save_error.kind;

	if (delivery->last_early && mark.id >= delivery->last_early) {
		hash_table_free(&delivery->early);
		hash_table_free(&delivery->groups);
		delivery->last_early = 0;
	}
	if (mark.id >= delivery->accepted_past || mark.id < position->id)
		delivery->accepted_past = 0;
	if (mark.id < position->id)
		delivery->probed = 0;
	if (!behind && !position->fresh && mark.id == position->id && mark.time == position->time)
		return;
	position->id = mark.id;
	position->time = mark.time;
	if (position_save(position, &delivery->save_error))
		delivery->save_error.kind = ERROR_NONE;
	else if (!behind)
		notices_say(delivery->notices, "%s; delivery goes on, but a restart would repeat events",
			    delivery->save_error.message);
}

void delivery_close(struct delivery *delivery)
{
	position_close(&delivery->position);
	if (delivery->early.budget) {
		hash_table_free(&delivery->early);
		hash_table_free(&delivery->groups);
	}
}
