#include "cql/plan/resolve/query.h"

#include <sys/param.h>

#include "cql/types/time_parse.h"

int64_t cadence_next(const struct cadence *cadence, int64_t time)
{
	int64_t next = cadence->count ? INT64_MAX : time - time % SECOND + SECOND;

	for (size_t i = 0; i < cadence->count; i++)
		next = MIN(next, time - time % cadence->slides[i] + cadence->slides[i]);
	return next;
}

int64_t cadence_last(const struct cadence *cadence, int64_t time)
{
	int64_t last = cadence->count ? 0 : time - time % SECOND;

	for (size_t i = 0; i < cadence->count; i++)
		last = MAX(last, time - time % cadence->slides[i]);
	return last;
}

void traits_join(struct compiler *compiler, struct traits *into, const struct traits *from, struct span span)
{
	for (size_t i = 0; i < from->cadence.count; i++) {
		size_t place = 0;

		while (place < into->cadence.count && into->cadence.slides[place] != from->cadence.slides[i])
			place++;
		if (place == SLIDE_LIMIT)
			compiler_refuse(compiler, span, "a SELECT can tick by at most %d different slides",
					SLIDE_LIMIT);
		into->cadence.slides[place] = from->cadence.slides[i];
		into->cadence.count = MAX(into->cadence.count, place + 1);
	}
	into->range = MAX(into->range, from->range);
	into->since = into->since && from->since ? MIN(into->since, from->since) : into->since + from->since;
	into->until = MAX(into->until, from->until);
	into->unbounded |= from->unbounded;
	into->counted |= from->counted;
	into->windowed |= from->windowed;
	into->aggregated |= from->aggregated;
	into->grows &= from->grows;
	into->fixed &= from->fixed;
}

const struct source *select_only_stream(const struct select *select)
{
	const struct source *stream = NULL;

	for (size_t i = 0; i < select->source_count; i++) {
		if (select->sources[i].traits.fixed)
			continue;
		if (stream)
			return NULL;
		stream = &select->sources[i];
	}
	return stream;
}
