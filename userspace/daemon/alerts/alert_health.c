#include "userspace/daemon/alerts/alert_health.h"

#include <sys/param.h>

const char *blind_cause_name(enum blind_cause cause)
{
	static const char *const names[BLIND_CAUSES] = {
		[BLIND_NOT] = "",        [BLIND_FAILED] = "failed",   [BLIND_UNWATCHED] = "unwatched",
		[BLIND_SHORT] = "short", [BLIND_PARTIAL] = "partial", [BLIND_MEMORY] = "memory",
		[BLIND_LOST] = "lost",   [BLIND_DELAYED] = "delayed",
	};

	return names[cause];
}

static enum blind_cause cause_of(struct tick_report ticks)
{
	if (ticks.crowded)
		return BLIND_MEMORY;
	return ticks.gap == QUALITY_EXACT ? BLIND_NOT : ticks.gap == QUALITY_SHORT ? BLIND_SHORT : BLIND_PARTIAL;
}

/* One bad moment spoils every window that holds it. So trouble counts only once it has outlasted a whole window, from
 * the end of the first tick that showed it. */
static void take_ticks(struct alert_health *alert_health, struct tick_report ticks)
{
	enum blind_cause cause = cause_of(ticks);

	alert_health->sound = !cause;
	if (ticks.some_sound) {
		alert_health->ticks_cause = BLIND_NOT;
		alert_health->troubles.unsound = 0;
	}
	if (!alert_health->ticks_cause)
		alert_health->troubles.unsound += ticks.unsound_for;
	if (cause && (alert_health->ticks_cause ||
		      (ticks.step && alert_health->troubles.unsound - ticks.step >= ticks.range + BLIND_AFTER)))
		alert_health->ticks_cause = cause;
}

/* It is 1 at the first switch that shows the trouble, and stops once that has lasted long enough. */
static int64_t lasted(int64_t so_far, bool goes_on, int64_t elapsed)
{
	return !goes_on ? 0 : !so_far ? 1 : MIN(so_far + elapsed, BLIND_AFTER + 1);
}

void alert_health_update(struct alert_health *alert_health, struct alert_health_news news)
{
	struct troubles *troubles = &alert_health->troubles;

	troubles->unwatched = lasted(troubles->unwatched, news.unwatched, news.elapsed);
	troubles->delayed = lasted(troubles->delayed, news.delayed, news.elapsed);
	alert_health->lost_for = news.lost ? BLIND_AFTER : MAX(alert_health->lost_for - news.elapsed, 0);
	if (news.failed || troubles->unwatched > BLIND_AFTER) {
		alert_health->ticks_cause = BLIND_NOT;
		alert_health->sound = false;
		troubles->unsound = 0;
	} else if (news.ticks.answered) {
		take_ticks(alert_health, news.ticks);
	}
	if (news.failed || alert_health->lost_for)
		alert_health->cause = news.failed ? BLIND_FAILED : BLIND_LOST;
	else if (troubles->unwatched > BLIND_AFTER)
		alert_health->cause = BLIND_UNWATCHED;
	else
		alert_health->cause = troubles->delayed > BLIND_AFTER ? BLIND_DELAYED : alert_health->ticks_cause;
}

/* The other causes pass by themselves, and may take turns at every tick. */
bool alert_health_is_news(const struct alert_health *alert_health, enum blind_cause reported)
{
	return alert_health->cause && alert_health->cause != reported &&
	       (!reported || alert_health->cause == BLIND_FAILED || alert_health->cause == BLIND_LOST);
}

bool alert_health_is_back(const struct alert_health *alert_health, enum blind_cause reported)
{
	bool of_ticks = reported == BLIND_SHORT || reported == BLIND_PARTIAL || reported == BLIND_MEMORY;

	return !alert_health->cause && !alert_health->troubles.unwatched && !alert_health->troubles.delayed &&
	       (alert_health->sound || !of_ticks);
}
