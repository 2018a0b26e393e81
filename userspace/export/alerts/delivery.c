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
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/alert_events_unstored.h"
#include "userspace/export/alerts/shell_command.h"
#include "userspace/kernel/clock.h"

enum outcome {
	TAKEN,
	REJECTED,    /* the destination answered with an error, which may be about this event */
	UNAVAILABLE, /* it gave no answer, or one that is about itself */
};

enum {
	/* Failures in a row before later events are offered: about 4 s and 30 s, plus any timeouts. */
	TRIES_IF_REJECTED = 5,
	TRIES_IF_UNAVAILABLE = 8,
	/* How many are offered after each further one. It doubles. */
	FIRST_OFFERS = 8,
	MOST_OFFERS = 64,
	/* An event is refused once a later one has been taken, and it is then rejected this often in a row; or once it
	 * has failed in any way after each of this many were taken. */
	PROOFS = 3,
	REFUSED_FILE_LIMIT = 16 << 20,
};

/* How often new events are surveyed while one is failing. */
#define SURVEY_IF_REJECTED SECOND
#define SURVEY_IF_UNAVAILABLE (10 * SECOND)

/* The time tells it from an event of a store that has replaced this one. */
struct identity {
	struct event_mark mark;
	uint64_t alert, group; /* hashes */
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
	return TAKEN;
}

/* The name is hashed in place of the definition, as a destination knows only that. */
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

static bool was_taken_early(const struct delivery *delivery, const struct identity *event)
{
	return hash_table_find(&delivery->early, (const uint8_t *)&event->mark, sizeof event->mark);
}

/* If an earlier event of its group was taken after it, it must be sent again. */
static bool is_done(const struct delivery *delivery, const struct identity *event)
{
	return was_taken_early(delivery, event) && find_group(delivery, event)->words[0] >= event->mark.id;
}

/* Its turn will then pass it over. */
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

/* One event's tries, and the later events that are offered between them. */
struct attempt {
	struct event_visitor visitor;
	struct delivery *delivery;
	const struct message *message;
	uint64_t failures;
	uint64_t rejections; /* in a row, since a later event was taken */
	uint64_t passed_by;  /* how many times later events have been, between two tries */
	bool passed;         /* one has been since the last try */
	int64_t offered;     /* the id of the last that was offered in order */
	int offers, offers_left;
	enum outcome outcome; /* of the last offer */
	struct error failure;
};

/* Fails with ERROR_NONE once the ending has come. */
static bool is_to_offer(const struct delivery *delivery, const struct event *event, struct identity *identity,
			bool *wanted, struct error *error)
{
	error->kind = ERROR_NONE;
	if (cancel_has_come(delivery->cancel) || !identify(event, identity, error))
		return false;
	*wanted = event_is_chosen(delivery->choice, event) && !was_taken_early(delivery, identity);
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
	if (attempt->outcome != TAKEN)
		return true;
	notices_say(delivery->notices, "event %" PRId64 " was delivered ahead of event %" PRId64, identity->mark.id,
		    attempt->message->identity.mark.id);
	delivery->taken_past = MAX(delivery->taken_past, identity->mark.id);
	attempt->passed = true;
	return note_early(delivery, identity, error);
}

static bool offer_in_order(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct attempt *attempt = (struct attempt *)visitor;
	struct identity identity;
	bool wanted;

	if (!is_to_offer(attempt->delivery, event, &identity, &wanted, error) || !attempt->offers_left)
		return false;
	if (!wanted)
		return true;
	if (!offer(attempt, event, &identity, error))
		return false;
	attempt->offers_left = attempt->outcome == REJECTED ? attempt->offers_left - 1 : 0;
	return true;
}

/* Visits the events after `*id`, and moves that on. */
static bool read_on(const struct delivery *delivery, int64_t *id, int64_t last, struct event_visitor *visitor,
		    struct error *error)
{
	struct event_reader reader = { .state_dir = delivery->state_dir, .mark = { .id = *id, .time = INT64_MAX } };
	bool good = *id >= last || events_read(&reader, last, visitor, error) || !error->kind;

	*id = reader.mark.id;
	return good;
}

/* A look through all the later events, however many they are. It offers each alert's until one of them fails, and then
 * the newest of all. So a destination that takes nothing gets one request for each alert, and one more. */
struct survey {
	struct event_visitor visitor;
	struct attempt *attempt;
	struct hash_table failed; /* the alerts that are passed over */
	int64_t newest;           /* the last event that was; 0 if a later one was offered */
	int offers_left;
};

static bool survey_event(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct survey *survey = (struct survey *)visitor;
	struct attempt *attempt = survey->attempt;
	struct identity identity;
	const uint8_t *alert = (const uint8_t *)&identity.alert;
	bool wanted;

	if (!is_to_offer(attempt->delivery, event, &identity, &wanted, error) || !survey->offers_left)
		return false;
	if (!wanted)
		return true;
	survey->newest = hash_table_find(&survey->failed, alert, sizeof identity.alert) ? identity.mark.id : 0;
	if (survey->newest)
		return true;
	if (!offer(attempt, event, &identity, error))
		return false;
	survey->offers_left = attempt->outcome == UNAVAILABLE ? 0 : survey->offers_left - (attempt->outcome == TAKEN);
	return attempt->outcome == TAKEN || hash_table_enter(&survey->failed, alert, sizeof identity.alert, error);
}

/* Of the events that no survey has looked at. The failing event's own alert counts as failed. A store that is damaged
 * has nothing to offer, and the turn of the next event will meet that. */
static bool survey_later(struct attempt *attempt, struct error *error)
{
	struct delivery *delivery = attempt->delivery;
	const struct identity *own = &attempt->message->identity;
	struct budget budget = { .limit = SIZE_MAX };
	struct survey survey = {
		.visitor.visit = survey_event, .attempt = attempt, .failed.budget = &budget, .offers_left = MOST_OFFERS
	};
	int64_t last;

	delivery->surveyed = MAX(delivery->surveyed, own->mark.id);

	bool good = events_last(delivery->state_dir, &last, error) &&
		    hash_table_enter(&survey.failed, (const uint8_t *)&own->alert, sizeof own->alert, error) &&
		    read_on(delivery, &delivery->surveyed, last, &survey.visitor, error);

	hash_table_free(&survey.failed);
	if (good && survey.newest)
		good = read_on(delivery, &(int64_t){ survey.newest - 1 }, survey.newest, &survey.visitor, error);
	hash_table_free(&survey.failed);
	delivery->surveyed_at = clock_boot();
	return good || error->store_damaged;
}

/* Goes on from the last that was offered, and starts again when there is no other. If none of those is taken, the rest
 * are surveyed. */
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
	if (!read_on(delivery, &attempt->offered, last, &attempt->visitor, error))
		return error->store_damaged;
	delivery->surveyed = attempt->offered;
	delivery->surveyed_at = clock_boot();
	return attempt->passed || survey_later(attempt, error);
}

/* Once later events are being offered, a new one does not wait for the whole delay. */
static bool wait_for_next_try(struct attempt *attempt, int64_t delay, int64_t survey_interval, struct error *error)
{
	const struct delivery *delivery = attempt->delivery;
	int64_t end = clock_boot() + delay;

	while (cancel_sleep(delivery->cancel, MIN(end - clock_boot(), SURVEY_IF_REJECTED / 4))) {
		if (attempt->offers && !attempt->passed && clock_boot() - delivery->surveyed_at >= survey_interval &&
		    !survey_later(attempt, error))
			return false;
		if (attempt->passed || clock_boot() >= end)
			return true;
	}
	error->kind = ERROR_NONE;
	return false;
}

/* A full file becomes FILE.old, so the two stay within twice the limit. */
static bool append_refused(const char *path, const char *json, size_t size)
{
	char old[PATH_MAX + sizeof ".old"];
	struct stat status;

	snprintf(old, sizeof old, "%s.old", path);
	if (!stat(path, &status) && status.st_size >= REFUSED_FILE_LIMIT && rename(path, old))
		return false;

	int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	errno = file < 0 ? errno : ENOSPC; /* a short write sets none */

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

/* After a failure: offers later events if it is time to, and waits. */
static bool prepare_next_try(struct attempt *attempt, enum outcome outcome, struct error *error)
{
	bool rejected = outcome == REJECTED;
	uint64_t patience = !rejected ? TRIES_IF_UNAVAILABLE : is_like_last_refusal(attempt) ? 1 : TRIES_IF_REJECTED;
	int64_t delay = backoff_delay(attempt->rejections ? attempt->rejections : attempt->failures);

	attempt->passed = false;
	if (!attempt->rejections && attempt->failures >= patience && !offer_later(attempt, error))
		return false;
	if (attempt->passed)
		delay = 0;
	notices_say(attempt->delivery->notices, "event %" PRId64 " was not delivered: %s; trying again in %.1fs",
		    attempt->message->identity.mark.id, attempt->failure.message, (double)delay / SECOND);
	if (!wait_for_next_try(attempt, delay, rejected ? SURVEY_IF_REJECTED : SURVEY_IF_UNAVAILABLE, error))
		return false;
	attempt->passed_by += attempt->passed;
	return true;
}

/* One that is rejected just as the last refused one was, and is of its alert, needs no further proof. */
static bool is_refused(const struct attempt *attempt)
{
	return attempt->rejections >= PROOFS || attempt->passed_by >= PROOFS ||
	       (attempt->rejections && is_like_last_refusal(attempt));
}

static void forget_proof(struct delivery *delivery)
{
	delivery->taken_past = 0;
	delivery->refusal.kind = ERROR_NONE;
}

/* A long run of refused events holds up no new one, as those are surveyed meanwhile. */
static bool keep_trying(struct delivery *delivery, const struct message *message, struct error *error)
{
	int64_t id = message->identity.mark.id;
	struct attempt attempt = {
		.visitor.visit = offer_in_order, .delivery = delivery, .message = message, .offered = id
	};

	for (enum outcome outcome; (outcome = try_once(delivery, message, &attempt.failure)) != TAKEN;) {
		attempt.failures++;
		if (attempt.failures == 1 && delivery->refusal.kind &&
		    strcmp(delivery->refusal.message, attempt.failure.message) != 0)
			forget_proof(delivery); /* the destination may have gone down since */
		attempt.rejections = outcome == REJECTED && delivery->taken_past > id ? attempt.rejections + 1 : 0;
		if (is_refused(&attempt)) {
			set_aside(&attempt);
			delivery->refusal = attempt.failure;
			delivery->refused_alert = message->identity.alert;
			return clock_boot() - delivery->surveyed_at < SURVEY_IF_REJECTED ||
			       survey_later(&attempt, error);
		}
		if (!prepare_next_try(&attempt, outcome, error))
			return false;
	}
	if (attempt.failures)
		notices_say(delivery->notices, "event %" PRId64 " was delivered at try %" PRIu64, id,
			    attempt.failures + 1);
	if (attempt.failures || !delivery->refusal.kind)
		forget_proof(delivery); /* the failures before were not about the events */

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
	if (delivery->position.fresh) /* a restart must find a position, even if this first event was never taken */
		delivery_reach(delivery, mark);
	if (!send_unless_done(delivery, event, &(struct identity){ 0 }, error))
		return false;
	delivery_reach(delivery, event_mark_after(mark, event));
	return true;
}

void delivery_reach(struct delivery *delivery, struct event_mark mark)
{
	struct position *position = &delivery->position;
	bool behind = delivery->save_error.kind;

	if (delivery->last_early && mark.id >= delivery->last_early) {
		hash_table_free(&delivery->early);
		hash_table_free(&delivery->groups);
		delivery->last_early = 0;
	}
	if (mark.id >= delivery->taken_past || mark.id < position->id)
		delivery->taken_past = 0;
	if (mark.id < position->id)
		delivery->surveyed = 0;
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
