/* Turns an alert's answers into its events. A group fires once it has been in them long enough, and resolves at the
 * first answer without it that can be trusted. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/sink/firing_list.h"
#include "cql/exec/state/zset.h"
#include "cql/plan/plan.h"

/* Of some ticks in a row. One is sound if every group could fire and resolve at it. */
struct tick_report {
	bool answered; /* there was one */
	bool some_sound;
	int64_t unsound_for; /* the sum of `step` since the last that was sound */

	/* Of the last. */
	enum quality gap; /* QUALITY_SHORT, QUALITY_PARTIAL, or else QUALITY_EXACT */
	bool crowded;     /* some groups or events were beyond its memory */
	int64_t range;    /* of its window; 0 if that has no start */
	int64_t step;     /* since the tick before; 0 if a start or a restart explains any gap of it */
};

struct alert_sink {
	struct sink sink;
	const struct plan *plan;
	struct sink *next;
	struct notices *notices;
	const struct coverage *coverage;
	const int64_t *lead; /* of that one's time over the ticks' */
	int64_t *last_id, own_id;
	int64_t running_since;       /* ticks up to this time ended while no daemon ran */
	const struct budget *output; /* in which `next` keeps the events; or NULL */

	/* A live query's limit falls and rises, and it must not fail for what the alert sink took while that was high.
	 * So the groups of a live alert sink are counted apart, with no limit but that new ones are turned away. */
	const struct budget *query_budget;
	struct budget own_budget;

	struct zset groups, fresh; /* at the last tick, and at the one under way */
	struct hash_table index;   /* of both, by key */
	struct buffer key;
	struct value *event;
	struct tick tick;  /* the last, or the one under way */
	int64_t watched;   /* of the time since the tick before that */
	int64_t step;      /* as in the report */
	size_t event_room; /* the bytes that its further events may take */
	bool watched_all;  /* of that time, on every interface */
	bool unresolved;   /* a group that is firing was absent, and could not resolve */
	bool announcing;   /* it has had an event */
	bool crowded, was_crowded;
	struct tick_report report;
	int64_t unscored; /* by its forecasts, as of the last report */
};

/* Set the plan, `next` and the notices first, and `last_id` unless it numbers its own events. The coverage and the
 * lead can wait for the first answer. */
void alert_sink_start(struct alert_sink *alert_sink, struct arena *arena, struct budget *budget, uint64_t seed);
/* Zeroed, it can be freed too. */
void alert_sink_free(struct alert_sink *alert_sink);
/* Every answer up to this time has been given. From files, windows with no rows give none. */
bool alert_sink_advance(struct alert_sink *alert_sink, int64_t time, struct error *error);
/* Whether more answers like the last would change nothing; and that those up to a time were left out. */
bool alert_sink_is_settled(const struct alert_sink *alert_sink);
void alert_sink_skip(struct alert_sink *alert_sink, int64_t last);

/* Between ticks: makes the groups of that list the ones that are firing, with no event. */
bool alert_sink_adopt_firing(struct alert_sink *alert_sink, const struct firing *firing, struct error *error);
/* Or adds those that are firing to a list. Their events are not known, so each is its row as last seen, marked
 * partial, with no id and no ts. */
bool alert_sink_list_firing(struct alert_sink *alert_sink, struct firing *firing, struct error *error);
