#include "userspace/export/alerts/alerts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/sink/firing_list.h"
#include "cql/types/arena.h"
#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/alert_events_unstored.h"
#include "userspace/export/alerts/alerts_firing.h"
#include "userspace/export/alerts/alerts_view.h"
#include "userspace/export/alerts/delivery.h"
#include "userspace/store/read/history.h"

#define POLL_INTERVAL (100 * MILLISECOND)

struct alerts {
	struct event_visitor visitor;
	const struct alerts_request *request;
	struct event_visitor time_unused;
	struct event_choice choice;
	struct event_reader reader;
	struct alerts_view *view; /* NULL if the events are delivered */
	struct alerts_firing firing;
	struct delivery delivery;
	bool begun; /* the store has been read at least once */
	bool told_damaged;

	/* When the store cannot be written, some events go to the event file and others wait in the daemon's memory.
	 * Those in the file are handled ahead of their turn, without waiting for the others. */
	struct event_visitor ahead;
	int64_t ahead_id;        /* the last event that was handled ahead of its turn */
	bool delayed;            /* some chosen events wait in the daemon's memory */
	struct budget budget;    /* has no limit */
	struct hash_table shown; /* the id and ts of each event that was printed ahead of its turn */
};

static struct event_mark identity_of(const struct event *event)
{
	return (struct event_mark){ .id = event->values[EVENT_ID].integer, .time = event->values[EVENT_TIME].integer };
}

static bool show(struct alerts *alerts, const struct event *event, struct error *error)
{
	struct event_mark own = identity_of(event);
	bool active;

	return hash_table_find(&alerts->shown, (const uint8_t *)&own, sizeof own) ||
	       (alerts_firing_test(&alerts->firing, event, &active, error) &&
		((alerts->request->firing && !active) || alerts_view_add(alerts->view, event, active, error)));
}

static bool take_event(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts *alerts = CONTAINER_OF(visitor, struct alerts, visitor);

	if (cancel_has_come(&alerts->request->cancel)) {
		error->kind = ERROR_NONE;
		return false;
	}
	if (!event_is_chosen(&alerts->choice, event))
		return true;
	if (!alerts->view)
		return delivery_send(&alerts->delivery, event, alerts->reader.mark, error);
	return show(alerts, event, error);
}

static bool take_ahead(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts *alerts = CONTAINER_OF(visitor, struct alerts, ahead);
	struct event_mark own = identity_of(event);

	error->kind = ERROR_NONE;
	if (own.id <= MAX(alerts->reader.mark.id, alerts->ahead_id) || !event_is_chosen(&alerts->choice, event))
		return true;
	if (cancel_has_come(&alerts->request->cancel))
		return false;
	alerts->ahead_id = own.id;
	if (!alerts->view)
		return delivery_send_ahead(&alerts->delivery, event, error);
	return show(alerts, event, error) && hash_table_enter(&alerts->shown, (const uint8_t *)&own, sizeof own, error);
}

static bool take_undated(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts *alerts = CONTAINER_OF(visitor, struct alerts, time_unused);

	return !event_is_chosen(&alerts->choice, event) || alerts_view_add(alerts->view, event, true, error);
}

/* A search of the alerts' definitions, for one name or for all. */
struct alert_search {
	struct alert_visitor visitor;
	struct alerts_view *view;
	const char *name;
	bool found;
	size_t distance;
	char hint[128];
};

static bool match_alert(struct alert_visitor *visitor, struct history *history, const char *name, int64_t id,
			bool registered, struct error *error)
{
	struct alert_search *search = CONTAINER_OF(visitor, struct alert_search, visitor);
	struct suggest suggest = { .typed = search->name };
	bool wanted = !search->name || !strcasecmp(search->name, name);

	(void)id, (void)registered;
	search->found |= wanted;
	if (wanted || !strcmp(name, MONITOR_ALERT))
		return !search->view || alerts_view_expect(search->view, history_heading(history), error);
	suggest_offer(&suggest, name);
	if (suggest.best && suggest.distance < search->distance) {
		search->distance = suggest.distance;
		snprintf(search->hint, sizeof search->hint, "; did you mean %s?", name);
	}
	return true;
}

/* With --follow an unknown name is only a notice, because the alert may be created later. */
static bool find_alerts(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;

	for (size_t i = 0; !i || i < request->choice.name_count; i++) {
		struct alert_search search = { .visitor = { .visit = match_alert },
					       .view = alerts->view,
					       .name = request->choice.name_count ? request->choice.names[i] : NULL,
					       .distance = SIZE_MAX };

		if (!history_each_alert(request->state_dir, &search.visitor, error))
			return false;
		if (search.found || (search.name ? !strcasecmp(search.name, MONITOR_ALERT) : request->follow))
			continue;
		if (!search.name)
			notices_say(alerts->request->notices,
				    "there are no alerts; make one with pktql add 'CREATE ALERT ...'");
		else if (request->follow)
			notices_say(alerts->request->notices, "there is no alert named '%s' yet%s", search.name,
				    search.hint);
		else
			return error_set(error, ERROR_USAGE, "there is no alert named '%s'%s", search.name,
					 search.hint);
	}
	return true;
}

/* A saved position overrides --from, so that `--from now` does not skip the events that came while nothing was
 * delivering. */
static bool open_delivery(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;
	struct delivery *delivery = &alerts->delivery;
	char *usual = request->position
			      ? NULL
			      : position_usual_path(request->webhook ? "webhook" : "exec", request->state_dir,
						    request->webhook ? http_url(request->webhook) : request->command,
						    request->choice.names, request->choice.name_count, error);

	*delivery = (struct delivery){ .command = request->command,
				       .timeout = request->timeout,
				       .http = request->webhook,
				       .state_dir = request->state_dir,
				       .choice = &alerts->choice,
				       .cancel = &request->cancel,
				       .notices = request->notices };

	bool good = (request->position || usual) &&
		    position_open(&delivery->position, usual ? usual : request->position, error);

	free(usual);
	alerts->reader.mark = (struct event_mark){ .id = delivery->position.id, .time = delivery->position.time };
	if (!delivery->position.fresh)
		alerts->choice.from = INT64_MIN;
	return good;
}

static bool marks_active(const struct alerts_request *request)
{
	return !request->follow && !request->firing && request->format == &table_format;
}

static bool open_view(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;

	alerts->view = alerts_view_new(request->format, request->file, marks_active(request), request->notices, error);
	return alerts->view;
}

static bool go_ahead(struct alerts *alerts, struct error *error)
{
	return (events_each_filed(alerts->request->state_dir, &alerts->ahead, error) || !error->kind) &&
	       (!alerts->view || alerts_view_flush(alerts->view, error));
}

/* Handles the events up to `last`, in order. `last` is negative while there is no store. */
static bool read_in_turn(struct alerts *alerts, int64_t last, struct error *error)
{
	if (last >= 0 && !events_read(&alerts->reader, last, &alerts->visitor, error) && error->kind)
		return false;
	if (alerts->view)
		return alerts_view_flush(alerts->view, error);
	delivery_save_position(&alerts->delivery, alerts->reader.mark);
	return true;
}

/* The reader's mark does not pass events that wait in the daemon's memory, so that they are read once they are
 * stored. */
static bool catch_up(struct alerts *alerts, struct event_extent extent, struct error *error)
{
	bool delayed = extent.delayed;
	int64_t last = delayed ? MAX(extent.whole, MIN(alerts->reader.mark.id, extent.last)) : extent.last;

	if (delayed && !alerts->delayed)
		notices_say(alerts->request->notices,
			    "some events after %" PRId64
			    " cannot be read until the store can be written; the others go ahead",
			    extent.whole);
	alerts->delayed = delayed;
	if ((last != alerts->reader.mark.id || !alerts->begun) && !read_in_turn(alerts, last, error))
		return false;
	alerts->begun = true;
	if (delayed)
		return go_ahead(alerts, error);
	alerts->ahead_id = 0;
	if (alerts->shown.count && alerts->reader.mark.id == last)
		hash_table_free(&alerts->shown);
	return true;
}

/* Returns whether the error is a damaged store that is worth waiting for. The daemon salvages it, and events keep their
 * ids. Until then new events are read from the event file. */
static bool waits_for_salvage(struct alerts *alerts, struct error *error)
{
	struct error failure;

	if (!error->kind || !error->store_damaged || alerts->request->firing)
		return false;
	if (alerts->request->follow && !alerts->told_damaged)
		notices_say(alerts->request->notices, "only new events can be read for now: %s", error->message);
	alerts->told_damaged = true;
	if (go_ahead(alerts, &failure))
		return alerts->request->follow;
	*error = failure;
	return false;
}

static bool follow(struct alerts *alerts, struct error *error)
{
	struct event_extent extent;

	while (cancel_sleep(&alerts->request->cancel, POLL_INTERVAL)) {
		if (events_extent(alerts->request->state_dir, &alerts->choice, &extent, error) &&
		    catch_up(alerts, extent, error))
			alerts->told_damaged = false;
		else if (!waits_for_salvage(alerts, error))
			return false;
		error->kind = ERROR_NONE;
		if (alerts->delivery.save_error.kind)
			delivery_save_position(&alerts->delivery, alerts->reader.mark);
	}
	return true;
}

/* An event newer than `last` may have been delivered ahead of one that failed. The position must pass it, or the next
 * run would repeat it. */
static bool finish(struct alerts *alerts, int64_t last, struct error *error)
{
	const struct delivery *delivery = &alerts->delivery;

	while (alerts->reader.mark.id >= last && delivery->last_early > last) {
		last = delivery->last_early;
		if (!read_in_turn(alerts, last, error))
			return false;
	}
	if (alerts->reader.mark.id < last && !(alerts->view && alerts->delayed))
		return error_set(error, ERROR_INCOMPLETE, "stopped before event %" PRId64 " of %" PRId64,
				 alerts->reader.mark.id + 1, last);
	return !delivery->refused || error_set(error, ERROR_INCOMPLETE, "the destination refused %" PRId64 " event%s",
					       delivery->refused, delivery->refused == 1 ? "" : "s");
}

static bool read_first(struct alerts *alerts, struct event_extent *extent, struct error *error)
{
	const struct alerts_request *request = alerts->request;

	if (!events_extent(request->state_dir, &alerts->choice, extent, error))
		return false;
	if (extent->last < 0 && !request->follow)
		return error_set(error, ERROR_USAGE, "there is no store in %s; see --state-dir", request->state_dir);
	if (extent->last < 0)
		notices_say(request->notices, "there is no store in %s yet; waiting for pktqld", request->state_dir);
	if (alerts->view && (marks_active(request) || request->firing) &&
	    !alerts_firing_find(&alerts->firing, request->state_dir, extent->last, error))
		return false;
	return (extent->last < 0 || find_alerts(alerts, error)) &&
	       (!request->firing || alerts_firing_each_undated(&alerts->firing, &alerts->time_unused, error)) &&
	       catch_up(alerts, *extent, error);
}

static bool run(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;
	struct event_extent extent;

	if (!(request->command || request->webhook ? open_delivery(alerts, error) : open_view(alerts, error)) ||
	    (!read_first(alerts, &extent, error) && !waits_for_salvage(alerts, error)))
		return false;
	error->kind = ERROR_NONE;
	if (request->follow ? !follow(alerts, error) : !finish(alerts, extent.last, error))
		return false;
	if (alerts->delivery.save_error.kind)
		*error = alerts->delivery.save_error;
	return !alerts->delivery.save_error.kind;
}

bool alerts_serve(const struct alerts_request *request, bool *lost, struct error *error)
{
	struct alerts alerts = {
		.visitor.visit = take_event,
		.request = request,
		.time_unused.visit = take_undated,
		.choice = request->choice,
		.reader = { .state_dir = request->state_dir, .choice = &alerts.choice, .notices = request->notices },
		.ahead.visit = take_ahead,
		.budget.limit = SIZE_MAX,
		.shown.budget = &alerts.budget,
	};
	bool good = run(&alerts, error);

	if (alerts.view)
		good = alerts_view_close(alerts.view, good, error);
	*lost = alerts.reader.lost || alerts.delayed;
	hash_table_free(&alerts.shown);
	alerts_firing_free(&alerts.firing);
	delivery_close(&alerts.delivery);
	return good;
}
