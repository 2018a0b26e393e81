#include "userspace/export/alerts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cql/exec/firing.h"
#include "cql/types/arena.h"
#include "cql/types/moment.h"
#include "cql/types/nearest.h"
#include "userspace/export/alerts_firing.h"
#include "userspace/export/alerts_view.h"
#include "userspace/export/delivery.h"
#include "userspace/export/events_extra.h"
#include "userspace/store/history.h"

#define POLL_INTERVAL (100 * MILLISECOND)

struct alerts {
	struct event_visitor visitor;
	const struct alerts_request *request;
	struct event_visitor undated;
	struct event_choice choice;
	struct event_reader reader;
	struct alerts_view *view; /* or NULL, and then the events are delivered */
	struct alerts_firing firing;
	struct delivery delivery;
	bool told_damaged;
};

static bool take_event(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts *alerts = (struct alerts *)visitor;
	bool active;

	if (ending_has_come(&alerts->request->ending)) {
		error->kind = ERROR_NONE;
		return false;
	}
	if (!event_is_chosen(&alerts->choice, event))
		return true;
	if (!alerts->view)
		return delivery_send(&alerts->delivery, event, alerts->reader.mark, error);
	return alerts_firing_test(&alerts->firing, event, &active, error) &&
	       ((alerts->request->firing && !active) || alerts_view_add(alerts->view, event, active, error));
}

static bool take_undated(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts *alerts = CONTAINER_OF(visitor, struct alerts, undated);

	return !event_is_chosen(&alerts->choice, event) || alerts_view_add(alerts->view, event, true, error);
}

/* A look through the alerts' definitions, for one name or for all. */
struct survey {
	struct alert_visitor visitor;
	struct alerts_view *view;
	const char *name;
	bool found;
	size_t distance;
	char hint[128];
};

static bool survey_alert(struct alert_visitor *visitor, struct history *history, const char *name, int64_t id,
			 bool registered, struct error *error)
{
	struct survey *survey = (struct survey *)visitor;
	struct nearest nearest = { .typed = survey->name };
	bool wanted = !survey->name || !strcasecmp(survey->name, name);

	(void)id, (void)registered;
	survey->found |= wanted;
	if (wanted || !strcmp(name, MONITOR_ALERT))
		return !survey->view || alerts_view_expect(survey->view, history_heading(history), error);
	nearest_offer(&nearest, name);
	if (nearest.best && nearest.distance < survey->distance) {
		survey->distance = nearest.distance;
		snprintf(survey->hint, sizeof survey->hint, "; did you mean %s?", name);
	}
	return true;
}

/* A follower may be started before its alerts are made. */
static bool find_alerts(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;

	for (size_t i = 0; !i || i < request->choice.name_count; i++) {
		struct survey survey = { { survey_alert },
					 alerts->view,
					 request->choice.name_count ? request->choice.names[i] : NULL,
					 .distance = SIZE_MAX };

		if (!history_each_alert(request->state_dir, &survey.visitor, error))
			return false;
		if (survey.found || (survey.name ? !strcasecmp(survey.name, MONITOR_ALERT) : request->follow))
			continue;
		if (!survey.name)
			notices_say(alerts->request->notices,
				    "there are no alerts; make one with pktql add 'CREATE ALERT ...'");
		else if (request->follow)
			notices_say(alerts->request->notices, "there is no alert named '%s' yet%s", survey.name,
				    survey.hint);
		else
			return error_set(error, ERROR_USAGE, "there is no alert named '%s'%s", survey.name,
					 survey.hint);
	}
	return true;
}

/* With a saved position, `--from now` must not skip what came while nothing was delivering. */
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
				       .ending = &request->ending,
				       .notices = request->notices };

	bool good = (request->position || usual) &&
		    position_open(&delivery->position, usual ? usual : request->position, error);

	free(usual);
	alerts->reader.mark = (struct event_mark){ delivery->position.id, delivery->position.time };
	if (!delivery->position.fresh)
		alerts->choice.from = INT64_MIN;
	return good;
}

static bool open_view(struct alerts *alerts, int64_t last, struct error *error)
{
	const struct alerts_request *request = alerts->request;
	bool marks_active = !request->follow && !request->firing && request->format == &table_format;

	alerts->view = alerts_view_new(request->format, request->file, marks_active, alerts->request->notices, error);
	return alerts->view && (!(marks_active || request->firing) ||
				alerts_firing_find(&alerts->firing, request->state_dir, last, error));
}

/* `last` is negative while there is no store. */
static bool catch_up(struct alerts *alerts, int64_t last, struct error *error)
{
	if (last >= 0 && !events_read(&alerts->reader, last, &alerts->visitor, error) && error->kind)
		return false;
	if (alerts->view)
		return alerts_view_flush(alerts->view, error);
	delivery_reach(&alerts->delivery, alerts->reader.mark);
	return true;
}

/* The daemon salvages a damaged store, and the events keep their ids in the new file. */
static bool waits_for_salvage(struct alerts *alerts, const struct error *error)
{
	bool waits = alerts->request->follow && error->kind && error->store_damaged;

	if (waits && !alerts->told_damaged)
		notices_say(alerts->request->notices, "waiting: %s", error->message);
	alerts->told_damaged = waits;
	return waits;
}

static bool follow(struct alerts *alerts, struct error *error)
{
	int64_t last;

	while (ending_sleep(&alerts->request->ending, POLL_INTERVAL)) {
		if (events_last(alerts->request->state_dir, &last, error) &&
		    (last == alerts->reader.mark.id || catch_up(alerts, last, error)))
			alerts->told_damaged = false;
		else if (!waits_for_salvage(alerts, error))
			return false;
		error->kind = ERROR_NONE;
		if (alerts->delivery.save_error.kind)
			delivery_reach(&alerts->delivery, alerts->reader.mark);
	}
	return true;
}

/* A new event may have been taken ahead of one that failed. The position must pass it, or the next run would repeat
 * it. */
static bool finish(struct alerts *alerts, int64_t last, struct error *error)
{
	const struct delivery *delivery = &alerts->delivery;

	while (alerts->reader.mark.id >= last && delivery_last_early(delivery) > last) {
		last = delivery_last_early(delivery);
		if (!catch_up(alerts, last, error))
			return false;
	}
	if (alerts->reader.mark.id < last)
		return error_set(error, ERROR_INCOMPLETE, "stopped before event %" PRId64 " of %" PRId64,
				 alerts->reader.mark.id + 1, last);
	return !delivery->refused || error_set(error, ERROR_INCOMPLETE, "the destination refused %" PRId64 " event%s",
					       delivery->refused, delivery->refused == 1 ? "" : "s");
}

static bool run(struct alerts *alerts, struct error *error)
{
	const struct alerts_request *request = alerts->request;
	int64_t last;

	while (!events_last(request->state_dir, &last, error))
		if (!waits_for_salvage(alerts, error) || !ending_sleep(&request->ending, POLL_INTERVAL))
			return false;
	error->kind = ERROR_NONE;
	if (!(request->command || request->webhook ? open_delivery(alerts, error) : open_view(alerts, last, error)))
		return false;
	if (last < 0 && !request->follow)
		return error_set(error, ERROR_USAGE, "there is no store in %s; see --state-dir", request->state_dir);
	if (last < 0)
		notices_say(alerts->request->notices, "there is no store in %s yet; waiting for pktqld",
			    request->state_dir);
	if ((last >= 0 && !find_alerts(alerts, error)) ||
	    (request->firing && !alerts_firing_each_undated(&alerts->firing, &alerts->undated, error)) ||
	    !catch_up(alerts, last, error) || !(request->follow ? follow(alerts, error) : finish(alerts, last, error)))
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
		.undated.visit = take_undated,
		.choice = request->choice,
		.reader = { .state_dir = request->state_dir, .notices = request->notices },
	};
	bool good = run(&alerts, error);

	if (alerts.view)
		good = alerts_view_close(alerts.view, good, error);
	*lost = alerts.reader.lost;
	alerts_firing_free(&alerts.firing);
	delivery_close(&alerts.delivery);
	return good;
}
