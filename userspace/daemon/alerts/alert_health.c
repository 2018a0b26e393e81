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
	return ticks.flaw == QUALITY_EXACT ? BLIND_NOT : ticks.flaw == QUALITY_SHORT ? BLIND_SHORT : BLIND_PARTIAL;
}

/* One bad moment spoils every window that holds it. So trouble counts only once it has outlasted a whole window, from
 * the end of the first tick that showed it. */
static void take_ticks(struct sight *sight, struct tick_report ticks)
{
	enum blind_cause cause = cause_of(ticks);

	sight->sound = !cause;
	if (ticks.some_sound) {
		sight->ticks_cause = BLIND_NOT;
		sight->troubles.unsound = 0;
	}
	if (!sight->ticks_cause)
		sight->troubles.unsound += ticks.unsound_for;
	if (cause &&
	    (sight->ticks_cause || (ticks.step && sight->troubles.unsound - ticks.step >= ticks.range + BLIND_AFTER)))
		sight->ticks_cause = cause;
}

/* It is 1 at the first switch that shows the trouble, and stops once that has lasted long enough. */
static int64_t lasted(int64_t so_far, bool goes_on, int64_t elapsed)
{
	return !goes_on ? 0 : !so_far ? 1 : MIN(so_far + elapsed, BLIND_AFTER + 1);
}

void sight_update(struct sight *sight, struct sight_news news)
{
	struct troubles *troubles = &sight->troubles;

	troubles->unwatched = lasted(troubles->unwatched, news.unwatched, news.elapsed);
	troubles->delayed = lasted(troubles->delayed, news.delayed, news.elapsed);
	sight->lost_for = news.lost ? BLIND_AFTER : MAX(sight->lost_for - news.elapsed, 0);
	if (news.failed || troubles->unwatched > BLIND_AFTER) {
		sight->ticks_cause = BLIND_NOT;
		sight->sound = false;
		troubles->unsound = 0;
	} else if (news.ticks.answered) {
		take_ticks(sight, news.ticks);
	}
	if (news.failed || sight->lost_for)
		sight->cause = news.failed ? BLIND_FAILED : BLIND_LOST;
	else if (troubles->unwatched > BLIND_AFTER)
		sight->cause = BLIND_UNWATCHED;
	else
		sight->cause = troubles->delayed > BLIND_AFTER ? BLIND_DELAYED : sight->ticks_cause;
}

/* The other causes pass by themselves, and may take turns at every tick. */
bool sight_is_news(const struct sight *sight, enum blind_cause reported)
{
	return sight->cause && sight->cause != reported &&
	       (!reported || sight->cause == BLIND_FAILED || sight->cause == BLIND_LOST);
}

bool sight_is_back(const struct sight *sight, enum blind_cause reported)
{
	bool of_ticks = reported == BLIND_SHORT || reported == BLIND_PARTIAL || reported == BLIND_MEMORY;

	return !sight->cause && !sight->troubles.unwatched && !sight->troubles.delayed && (sight->sound || !of_ticks);
}
