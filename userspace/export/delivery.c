#include "userspace/export/delivery.h"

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

#include "cql/exec/firing.h"
#include "cql/types/moment.h"
#include "userspace/export/events_extra.h"
#include "userspace/export/shell.h"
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

struct early_event {
	int64_t id, time;
	uint64_t group;
	bool overtook; /* an earlier event of its group was taken after it, so it must be sent again */
};

#define for_each_early(delivery, name)                                                                                 \
	for (struct early_event *name = (struct early_event *)(delivery)->early.bytes;                                 \
	     (uintptr_t)(name) < (uintptr_t)(delivery)->early.bytes + (delivery)->early.size; (name)++)

static bool is_about_the_server(long status)
{
	return status < 400 || status == 401 || status == 407 || status == 408 || status == 429 ||
	       (status >= 502 && status <= 504);
}

static enum outcome try_once(const struct delivery *delivery, const char *json, size_t size, struct error *failure)
{
	int64_t start = clock_boot();
	long status = 0;

	if (delivery->http && !http_post(delivery->http, json, size, &status, failure))
		return is_about_the_server(status) ? UNAVAILABLE : REJECTED;
	if (!delivery->http && !shell_run(delivery->command, json, size, delivery->timeout, failure))
		return clock_boot() - start >= delivery->timeout ? UNAVAILABLE : REJECTED;
	return TAKEN;
}

/* The name is hashed in place of the definition, as a destination knows only that. */
static bool describe(const struct event *event, struct early_event *early, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer key = { 0 };
	bool good = event_put_value(&key, &event->values[EVENT_ALERT], &budget, error) &&
		    event_put_group(&key, event->heading, event->values, &budget, error);

	*early = (struct early_event){ .id = event->values[EVENT_ID].integer,
				       .time = event->values[EVENT_TIME].integer,
				       .group = good ? XXH3_64bits(key.bytes, key.size) : 0 };
	free(key.bytes);
	return good;
}

/* The time tells it from an event of a store that has replaced this one. */
static struct early_event *find_early(const struct delivery *delivery, struct early_event event)
{
	for_each_early(delivery, early) if (early->id == event.id && early->time == event.time) return early;
	return NULL;
}

static void note_taken(struct delivery *delivery, struct early_event taken)
{
	for_each_early(delivery, early) early->overtook |= early->group == taken.group && early->id > taken.id;
}

/* One event's tries, and the later events that are offered between them. */
struct attempt {
	struct event_visitor visitor;
	struct delivery *delivery;
	int64_t id;
	uint64_t failures;
	uint64_t rejections; /* in a row, since a later event was taken */
	uint64_t passed_by;  /* later events that have been */
	int64_t offered;     /* the id of the last that was offered */
	int64_t last;        /* of all events, at that time */
	int offers, offers_left;
	struct error failure;
};

static bool offer(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct attempt *attempt = (struct attempt *)visitor;
	struct delivery *delivery = attempt->delivery;
	struct budget budget = { .limit = SIZE_MAX, .used = delivery->early.capacity };
	struct early_event early;
	struct error ignored;
	size_t size;

	error->kind = ERROR_NONE;
	if (!attempt->offers_left || ending_has_come(delivery->ending) || !describe(event, &early, error))
		return false;
	if (!event_is_chosen(delivery->choice, event) || find_early(delivery, early))
		return true;

	char *json = event_json(event, &size, error);

	if (!json)
		return false;

	enum outcome outcome = try_once(delivery, json, size, &ignored);

	free(json);
	attempt->offers_left = outcome == REJECTED ? attempt->offers_left - 1 : 0;
	if (outcome != TAKEN)
		return true;
	notices_say(delivery->notices, "event %" PRId64 " was delivered ahead of event %" PRId64, early.id,
		    attempt->id);
	note_taken(delivery, early);
	delivery->taken_past = early.id;
	attempt->passed_by++;

	uint8_t *place = buffer_extend(&delivery->early, sizeof early, &budget, error);

	if (place)
		memcpy(place, &early, sizeof early);
	return place;
}

/* Goes on from the last that was offered, and starts again when there is no other. */
static bool offer_later(struct attempt *attempt, struct error *error)
{
	struct event_reader reader = { .state_dir = attempt->delivery->state_dir, .mark.time = INT64_MAX };

	if (!events_last(reader.state_dir, &attempt->last, error))
		return false;
	reader.mark.id = attempt->offered < attempt->last ? attempt->offered : attempt->id;
	attempt->offers = MIN(MAX(2 * attempt->offers, FIRST_OFFERS), MOST_OFFERS);
	attempt->offers_left = attempt->offers;
	if (reader.mark.id < attempt->last && !events_read(&reader, attempt->last, &attempt->visitor, error) &&
	    error->kind)
		return false;
	attempt->offered = reader.mark.id;
	return true;
}

/* Once all later events have been offered, a new one does not wait for the whole delay. */
static bool wait_for_next_try(const struct attempt *attempt, int64_t delay)
{
	const struct delivery *delivery = attempt->delivery;
	int64_t end = clock_boot() + delay, last = attempt->last;
	struct error ignored; /* the next offers meet it again */

	while (ending_sleep(delivery->ending, MIN(end - clock_boot(), SECOND)))
		if (clock_boot() >= end || (attempt->offers && attempt->offered >= attempt->last &&
					    events_last(delivery->state_dir, &last, &ignored) && last > attempt->last))
			return true;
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

static void set_aside(const struct attempt *attempt, const char *json, size_t size)
{
	struct delivery *delivery = attempt->delivery;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s.refused", delivery->position.path);

	const char *trouble = append_refused(path, json, size) ? NULL : strerror(errno);

	delivery->refused++;
	notices_say(delivery->notices,
		    "event %" PRId64 " is refused, although later ones are taken: %s; it %s set aside in %s%s%s",
		    attempt->id, attempt->failure.message, trouble ? "is only in the store, and cannot be" : "has been",
		    path, trouble ? ": " : "", trouble ? trouble : "");
}

/* After a failure: offers later events if it is time to, and waits. */
static bool prepare_next_try(struct attempt *attempt, enum outcome outcome, struct error *error)
{
	uint64_t passed_by = attempt->passed_by,
		 patience = outcome == REJECTED ? TRIES_IF_REJECTED : TRIES_IF_UNAVAILABLE;
	int64_t delay = backoff_delay(attempt->rejections ? attempt->rejections : attempt->failures);

	if (!attempt->rejections && attempt->failures >= patience && !offer_later(attempt, error))
		return false;
	if (attempt->passed_by > passed_by)
		delay = 0;
	notices_say(attempt->delivery->notices, "event %" PRId64 " was not delivered: %s; trying again in %.1fs",
		    attempt->id, attempt->failure.message, (double)delay / SECOND);
	error->kind = ERROR_NONE;
	return wait_for_next_try(attempt, delay);
}

static bool keep_trying(struct delivery *delivery, struct early_event event, const char *json, size_t size,
			struct error *error)
{
	struct attempt attempt = { .visitor.visit = offer, .delivery = delivery, .id = event.id, .offered = event.id };

	for (enum outcome outcome; (outcome = try_once(delivery, json, size, &attempt.failure)) != TAKEN;) {
		attempt.failures++;
		attempt.rejections =
			outcome == REJECTED && delivery->taken_past > event.id ? attempt.rejections + 1 : 0;
		if (attempt.rejections >= PROOFS || attempt.passed_by >= PROOFS) {
			set_aside(&attempt, json, size);
			return true;
		}
		if (!prepare_next_try(&attempt, outcome, error))
			return false;
	}
	if (attempt.failures)
		notices_say(delivery->notices, "event %" PRId64 " was delivered at try %" PRIu64, event.id,
			    attempt.failures + 1);
	note_taken(delivery, event);
	delivery->taken_past = 0; /* so the failures before were not about the events */
	return true;
}

static bool send_in_turn(struct delivery *delivery, const struct event *event, struct error *error)
{
	struct early_event own;
	size_t size;

	if (!describe(event, &own, error))
		return false;

	const struct early_event *early = find_early(delivery, own);

	if (early && !early->overtook)
		return true;

	char *json = event_json(event, &size, error);
	bool good = json && keep_trying(delivery, own, json, size, error);

	free(json);
	return good;
}

bool delivery_send(struct delivery *delivery, const struct event *event, struct event_mark mark, struct error *error)
{
	if (delivery->position.fresh) /* a restart must find a position, even if this first event was never taken */
		delivery_reach(delivery, mark);
	if (!send_in_turn(delivery, event, error))
		return false;
	delivery_reach(delivery, event_mark_after(mark, event));
	return true;
}

void delivery_reach(struct delivery *delivery, struct event_mark mark)
{
	struct position *position = &delivery->position;
	bool behind = delivery->save_error.kind;

	if (mark.id >= delivery_last_early(delivery))
		delivery->early.size = 0;
	if (mark.id >= delivery->taken_past || mark.id < position->id)
		delivery->taken_past = 0;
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

int64_t delivery_last_early(const struct delivery *delivery)
{
	int64_t last = 0;

	for_each_early(delivery, early) last = MAX(last, early->id);
	return last;
}

void delivery_close(struct delivery *delivery)
{
	position_close(&delivery->position);
	free(delivery->early.bytes);
}
