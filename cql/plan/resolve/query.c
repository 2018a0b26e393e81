#include "cql/plan/resolve/query.h"

#include <sys/param.h>

#include "cql/types/time_parse.h"

int64_t schedule_next(const struct schedule *schedule, int64_t time)
{
	int64_t next = schedule->count ? INT64_MAX : time - time % SECOND + SECOND;

	for (size_t i = 0; i < schedule->count; i++)
		next = MIN(next, time - time % schedule->slides[i] + schedule->slides[i]);
	return next;
}

int64_t schedule_last(const struct schedule *schedule, int64_t time)
{
	int64_t last = schedule->count ? 0 : time - time % SECOND;

	for (size_t i = 0; i < schedule->count; i++)
		last = MAX(last, time - time % schedule->slides[i]);
	return last;
}

void traits_join(struct compiler *compiler, struct traits *into, const struct traits *from, struct span span)
{
	for (size_t i = 0; i < from->schedule.count; i++) {
		size_t place = 0;

		while (place < into->schedule.count && into->schedule.slides[place] != from->schedule.slides[i])
			place++;
		if (place == SLIDE_LIMIT)
			compiler_refuse(compiler, span, "a SELECT can tick by at most %d different slides",
					SLIDE_LIMIT);
		into->schedule.slides[place] = from->schedule.slides[i];
		into->schedule.count = MAX(into->schedule.count, place + 1);
	}
	into->range = MAX(into->range, from->range);
	into->since = into->since && from->since ? MIN(into->since, from->since) : into->since + from->since;
	into->until = MAX(into->until, from->until);
	into->unbounded |= from->unbounded;
	into->has_rows_window |= from->has_rows_window;
	into->windowed |= from->windowed;
	into->aggregated |= from->aggregated;
	into->append_only &= from->append_only;
	into->constant &= from->constant;
}

const struct source *select_only_stream(const struct select *select)
{
	const struct source *stream = NULL;

	for (size_t i = 0; i < select->source_count; i++) {
		if (select->sources[i].traits.constant)
			continue;
		if (stream)
			return NULL;
		stream = &select->sources[i];
	}
	return stream;
}
