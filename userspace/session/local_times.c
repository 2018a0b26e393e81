#include "userspace/session/local_times.h"

#include <stdlib.h>
#include <string.h>

/* The first local time at or after `from` in the plan's own text, or NULL. */
static const struct local_time *next_time(const struct plan *plan, size_t from)
{
	const struct local_time *next = NULL;

	for (size_t i = 0; i < plan->days.local_time_count; i++) {
		const struct local_time *time = &plan->days.local_times[i];

		if (time->span.start >= from && time->span.start < (next ? next->span.start : plan->length) &&
		    (time->kind == TIME_LOCAL_DATE || plan_runs(plan)))
			next = time;
	}
	return next;
}

char *local_times_write_out(const struct plan *plan)
{
	char *text = malloc(plan->length + plan->days.local_time_count * (VALUE_TEXT_SIZE + 2) + 1), *end = text;
	size_t copied = 0;

	if (!text)
		return NULL;
	for (const struct local_time *time; (time = next_time(plan, copied));) {
		char utc[VALUE_TEXT_SIZE];

		end = mempcpy(end, plan->text + copied, time->span.start - copied);
		end = stpcpy(stpcpy(stpcpy(end, "'"), time_text(time->moment, utc)), "'");
		copied = time->span.start + time->span.length;
	}
	memcpy(end, plan->text + copied, plan->length - copied + 1);
	return text;
}
