#include "userspace/daemon/alerts/monitor_alert.h"

#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/kernel/clock.h"

enum { EVENT_CAUSE = MONITOR_BLIND_ALERT + 1, EVENT_DETAIL, COLUMNS };

static const struct heading_column columns[COLUMNS] = {
	[EVENT_ID] = { .name = "id", .type = TYPE_INT },
	[EVENT_ALERT] = { .name = "alert", .type = TYPE_TEXT },
	[EVENT_STATE] = { .name = "state", .type = TYPE_TEXT },
	[EVENT_TIME] = { .name = "ts", .type = TYPE_TIME },
	[MONITOR_BLIND_ALERT] = { .name = "blind_alert", .type = TYPE_TEXT, .role = ROLE_KEY },
	[EVENT_CAUSE] = { .name = "cause", .type = TYPE_TEXT, .role = ROLE_GAUGE },
	[EVENT_DETAIL] = { .name = "detail", .type = TYPE_TEXT, .role = ROLE_GAUGE },
};

const struct heading monitor_alert_heading = {
	.columns = columns, .count = COLUMNS, .graded = true, .streamed = true, .events = true
};

static const char *reason_for(const struct standing *alert, enum blind_cause cause)
{
	static const char *const reasons[BLIND_CAUSES] = {
		[BLIND_LOST] = "some of its events are lost, as the store had no room for them or is damaged",
		[BLIND_DELAYED] = "its events wait in memory until the store can be written; see pktql status",
		[BLIND_UNWATCHED] = "no interface is watched; see pktql-load status",
		[BLIND_SHORT] = "its windows stay short, as some traffic was not watched; see pktql-load status",
		[BLIND_PARTIAL] = "its windows stay partial, so groups may be missed and none can resolve",
		[BLIND_MEMORY] = "it has more groups than its memory holds, so new ones cannot fire; raise max_memory",
	};

	if (cause == BLIND_FAILED)
		return alert->state == STANDING_FAILED ? alert->failure.message : "its query has failed";
	return reasons[cause];
}

const char *monitor_alert_reason(const struct standing *alert)
{
	return reason_for(alert, alert->alert_health.cause ? alert->alert_health.cause : alert->reported);
}

struct review {
	struct sink sink; /* is played the events that are firing */
	struct registry *registry;
	struct half half;
	struct recorder recorder; /* of the new events */
};

static bool announce(struct review *review, const char *state, struct value blind_alert, enum blind_cause cause,
		     const char *detail, struct error *error)
{
	const struct value event[COLUMNS] = {
		[EVENT_ID] = value_integer(TYPE_INT, ++review->registry->context.last_event),
		[EVENT_ALERT] = value_string(MONITOR_ALERT),
		[EVENT_STATE] = value_string(state),
		[EVENT_TIME] = value_integer(TYPE_TIME, review->half.ended),
		[MONITOR_BLIND_ALERT] = blind_alert,
		[EVENT_CAUSE] = value_string(blind_cause_name(cause)),
		[EVENT_DETAIL] = value_string(detail),
	};

	journal_alert(&monitor_alert_heading, event, GRADE(QUALITY_EXACT));
	return review->recorder.sink.row(&review->recorder.sink, event, GRADE(QUALITY_EXACT), error);
}

static enum blind_cause cause_named(const struct value *name)
{
	enum blind_cause cause = BLIND_FAILED;

	while (cause < BLIND_MEMORY && strcmp(blind_cause_name(cause), name->text.bytes) != 0)
		cause++;
	return cause;
}

/* A block's texts end with a NUL. The name decides, so that an alert which is started again is the same one. */
static bool resolve_if_over(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct review *review = CONTAINER_OF(sink, struct review, sink);
	struct standing *alert = registry_find(review->registry, event[MONITOR_BLIND_ALERT].text.bytes);
	enum blind_cause cause = cause_named(&event[EVENT_CAUSE]);
	bool exists = alert && alert->is_alert;

	(void)grade;
	if (exists && !alert_health_is_back(&alert->alert_health, cause)) {
		alert->reported = cause;
		return true;
	}
	return announce(review, "resolved", event[MONITOR_BLIND_ALERT], cause,
			exists ? "it sees again" : "it has been removed", error);
}

static bool fire_if_new(struct review *review, struct standing *alert, struct error *error)
{
	if (!alert_health_is_news(&alert->alert_health, alert->reported) || alert->leaving)
		return true;
	alert->reported = alert->alert_health.cause;
	return announce(review, "firing", value_string(alert->name), alert->reported, monitor_alert_reason(alert),
			error);
}

/* It is defined with its first event. */
static bool store_events(struct review *review, struct block *events, struct error *error)
{
	struct standing_context *context = &review->registry->context;

	if (!context->monitor_alert) {
		struct stored_query stored = {
			.id = ++review->registry->last_id, .name = MONITOR_ALERT, .text = "", .made = review->half.began
		};

		context->monitor_alert = stored.id;
		if (!batch_add_query(context->batch, &stored, &monitor_alert_heading, error))
			return false;
	}
	return answers_store_events(context, context->monitor_alert, &monitor_alert_heading, &context->blind_alerts,
				    review->half.stamp, events, error);
}

static void update_alert_health(struct standing *alert, bool watched, int64_t elapsed)
{
	struct alert_health_news news = { .elapsed = elapsed,
					  .lost = alert->events_lost,
					  .delayed = alert->share.stopped,
					  .failed = alert->state == STANDING_FAILED,
					  .unwatched = alert->scan_count && !watched,
					  .ticks = alert->ticks };

	alert->ticks = (struct tick_report){ 0 };
	alert_health_update(&alert->alert_health, news);
	alert->reported = BLIND_NOT;
	alert->events_lost &= news.failed; /* it is told once the alert runs again */
}

/* Its events take none of the queries' memory, whose lack may be just what they tell of. */
bool monitor_alert_review(struct registry *registry, bool watched, struct error *error)
{
	struct standing_context *context = &registry->context;
	struct review review = {
		.sink = { .begin = sink_skip_begin, .row = resolve_if_over, .end = sink_skip_end },
		.registry = registry,
		.half = standing_old_half(context),
	};
	struct sink *recorder = &review.recorder.sink;
	struct block *events = NULL;
	int64_t now = clock_boot();

	for (struct standing *query = registry->queries; query; query = query->next)
		if (query->is_alert)
			update_alert_health(query, watched, context->reviewed ? now - context->reviewed : 0);
	context->reviewed = now;
	recorder_start(&review.recorder, COLUMNS, &context->own_events);

	bool good = recorder->begin(recorder, &(struct tick){ .start = review.half.began, .end = review.half.ended },
				    error) &&
		    firing_play(&context->blind_alerts, &monitor_alert_heading, &review.sink, error);

	for (struct standing *query = registry->queries; good && query; query = query->next)
		good = fire_if_new(&review, query, error);
	if (good && review.recorder.tick_rows)
		good = recorder->end(recorder, error) && recorder_take(&review.recorder, &events, error) &&
		       store_events(&review, events, error);
	block_release(events);
	recorder_free(&review.recorder);
	return good;
}
