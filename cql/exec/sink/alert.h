/* Turns an alert's answers into events. A group fires once it has been in the answers for the FOR time, and resolves at
 * the first exact or estimated answer that lacks it. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/sink/firing_list.h"
#include "cql/exec/state/zset.h"
#include "cql/plan/plan.h"

/* A summary of consecutive ticks. A tick is sound if every group could fire and resolve at it. */
struct tick_report {
	bool answered; /* there was at least one tick */
	bool some_sound;
	int64_t unsound_for; /* the sum of `step` since the last that was sound */

	/* The rest describes the last tick. */
	enum quality gap; /* QUALITY_SHORT, QUALITY_PARTIAL, or else QUALITY_EXACT */
	bool crowded;     /* some groups or events did not fit in memory */
	int64_t range;    /* of its window; 0 if that has no start */
	int64_t step;     /* time since the previous tick; 0 if a start or restart explains any gap in it */
};

struct alert_sink {
	struct sink sink;
	const struct plan *plan;
	struct sink *next;
	struct notices *notices;
	const struct coverage *coverage;
	const int64_t *lead; /* how far the coverage's time is ahead of the ticks' */
	int64_t *last_id, own_id;
	int64_t running_since;       /* ticks up to this time ended while no daemon ran */
	const struct budget *output; /* the budget in which `next` keeps the events, or NULL */

	/* A live query's limit changes, and it must not fail for memory that the groups took while the limit was
	 * higher. So they have an unlimited budget of their own, and only new groups are refused. */
	const struct budget *query_budget;
	struct budget own_budget;

	struct zset groups, new_groups; /* as of the last tick, and of the current one */
	struct hash_table index;        /* of both, by key */
	struct buffer key;
	struct value *event;
	struct tick tick;  /* the current one, or else the last */
	int64_t watched;   /* how much of the time since the previous tick was watched */
	int64_t step;      /* as in the report */
	size_t event_room; /* the bytes left for this tick's events */
	bool watched_all;  /* all of that time was watched, on every interface */
	bool unresolved;   /* a group that is firing was absent, and could not resolve */
	bool has_events;   /* this tick has had an event, so `next` has been begun */
	bool crowded, was_crowded;
	struct tick_report report;
	int64_t unscored; /* groups that got no forecast, as of the last report */
};

/* Set `plan`, `next` and `notices` first, and `last_id` unless the sink numbers its own events. `coverage` and `lead`
 * must be set by the first answer. */
void alert_sink_start(struct alert_sink *alert_sink, struct arena *arena, struct budget *budget, uint64_t seed);
/* Accepts a zeroed one. */
void alert_sink_free(struct alert_sink *alert_sink);
/* Call when every answer up to `time` has been given. Over files an empty window has no answer, so this is where its
 * groups resolve. */
bool alert_sink_advance(struct alert_sink *alert_sink, int64_t time, struct error *error);
/* Whether repeating the last answer would change nothing. */
bool alert_sink_is_settled(const struct alert_sink *alert_sink);
/* Notes that the answers up to `last` were skipped as idle. */
void alert_sink_skip(struct alert_sink *alert_sink, int64_t last);

/* Between ticks: makes exactly the listed groups firing, without events. */
bool alert_sink_adopt_firing(struct alert_sink *alert_sink, const struct firing *firing, struct error *error);
/* Adds the firing groups to a list. Their events are not known, so each is given as its row as last seen, marked
 * partial, with no id and no ts. */
bool alert_sink_list_firing(struct alert_sink *alert_sink, struct firing *firing, struct error *error);
