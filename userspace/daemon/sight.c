#include "userspace/daemon/sight.h"

const char *blind_cause_name(enum blind_cause cause)
{
	static const char *const names[BLIND_CAUSES] = {
		[BLIND_NOT] = "",        [BLIND_FAILED] = "failed",   [BLIND_UNWATCHED] = "unwatched",
		[BLIND_SHORT] = "short", [BLIND_PARTIAL] = "partial", [BLIND_MEMORY] = "memory",
	};

	return names[cause];
}

static enum blind_cause cause_of(struct tick_report ticks)
{
	if (ticks.crowded)
		return BLIND_MEMORY;
	return ticks.flaw == QUALITY_EXACT ? BLIND_NOT : ticks.flaw == QUALITY_SHORT ? BLIND_SHORT : BLIND_PARTIAL;
}

/* One bad moment spoils every window that holds it. So trouble counts only once it has outlasted a whole window. */
static void take_ticks(struct sight *sight, struct tick_report ticks, int64_t time)
{
	enum blind_cause cause = cause_of(ticks);

	sight->sound = !cause;
	if (ticks.some_sound) {
		sight->cause = BLIND_NOT;
		sight->ticks_deadline = 0;
	}
	if (cause && !sight->ticks_deadline)
		sight->ticks_deadline = time + ticks.range + BLIND_AFTER;
	if (cause && time >= sight->ticks_deadline)
		sight->cause = cause;
}

void sight_update(struct sight *sight, struct sight_news news)
{
	if (!news.unwatched)
		sight->unwatched_deadline = 0;
	else if (!sight->unwatched_deadline)
		sight->unwatched_deadline = news.time + BLIND_AFTER;

	if (news.failed || (news.unwatched && news.time >= sight->unwatched_deadline)) {
		*sight = (struct sight){ .cause = news.failed ? BLIND_FAILED : BLIND_UNWATCHED,
					 .unwatched_deadline = sight->unwatched_deadline };
		return;
	}
	if (sight->cause == BLIND_UNWATCHED)
		sight->cause = BLIND_NOT;
	if (news.ticks.answered)
		take_ticks(sight, news.ticks, news.time);
}

bool sight_is_back(const struct sight *sight, enum blind_cause reported)
{
	return !sight->cause && !sight->unwatched_deadline &&
	       (sight->sound || reported == BLIND_FAILED || reported == BLIND_UNWATCHED);
}
