/* Decides whether an alert is blind: whether its groups cannot soundly fire or resolve, for more than a moment. */
#pragma once

#include "cql/exec/sink/alert.h"
#include "cql/types/time_parse.h"

/* A restart, an attach or a moment of overload takes less. */
#define BLIND_AFTER (10 * SECOND)

enum blind_cause {
	BLIND_NOT,
	BLIND_FAILED,
	BLIND_LOST,
	BLIND_UNWATCHED,
	BLIND_DELAYED,
	BLIND_SHORT,
	BLIND_PARTIAL,
	BLIND_MEMORY,
	BLIND_CAUSES
};

/* As events give it. */
const char *blind_cause_name(enum blind_cause cause);

/* What one switch showed of an alert. */
struct alert_health_news {
	int64_t elapsed; /* since this daemon's last switch; 0 at its first */
	bool failed;
	bool unwatched; /* it reads packets, and no interface is watched */
	bool lost;      /* some of its events have been, since the last switch */
	bool delayed;   /* some wait in memory, where no reader gets them */
	struct tick_report ticks;
};

/* How long each trouble under way has lasted while a daemon ran; 0 with none. It is saved as PIECE_ALERT_HEALTH. */
struct troubles {
	int64_t unwatched, delayed, unsound;
};

_Static_assert(sizeof(struct troubles) == 24, "a change needs a new CHECKPOINT_VERSION");

/* Zeroed, nothing is known. */
struct alert_health {
	enum blind_cause cause;
	enum blind_cause ticks_cause; /* what its ticks alone would make it */
	struct troubles troubles;
	int64_t lost_for; /* how much longer a loss is reported, so that a run of them pages once */
	bool sound;       /* its last tick was */
};

void alert_health_update(struct alert_health *alert_health, struct alert_health_news news);
/* Whether an alert must be reported now. `reported` is what it already is reported for, if anything. */
bool alert_health_is_news(const struct alert_health *alert_health, enum blind_cause reported);
/* Whether an alert that was reported as blind for that cause, perhaps by an earlier daemon, sees again. */
bool alert_health_is_back(const struct alert_health *alert_health, enum blind_cause reported);
