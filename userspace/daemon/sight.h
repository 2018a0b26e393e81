/* Decides whether an alert is blind: whether its groups cannot soundly fire or resolve, for more than a moment. */
#pragma once

#include "cql/exec/alarm.h"
#include "cql/types/moment.h"

/* A restart, an attach or a moment of overload takes less. */
#define BLIND_AFTER (10 * SECOND)

enum blind_cause { BLIND_NOT, BLIND_FAILED, BLIND_UNWATCHED, BLIND_SHORT, BLIND_PARTIAL, BLIND_MEMORY, BLIND_CAUSES };

/* As events give it. */
const char *blind_cause_name(enum blind_cause cause);

/* What one switch showed of an alert. */
struct sight_news {
	int64_t time; /* on the boot clock */
	bool failed;
	bool unwatched; /* it reads packets, and no interface is watched */
	struct tick_report ticks;
};

/* Zeroed, nothing is known. */
struct sight {
	enum blind_cause cause;
	int64_t unwatched_deadline, ticks_deadline; /* when the trouble under way makes it blind; 0 with none */
	bool sound;                                 /* its last tick was */
};

void sight_update(struct sight *sight, struct sight_news news);
/* Whether an alert that was reported as blind for that cause, perhaps by an earlier daemon, sees again. */
bool sight_is_back(const struct sight *sight, enum blind_cause reported);
