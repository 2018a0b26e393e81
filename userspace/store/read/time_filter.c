#include "userspace/store/read/time_filter.h"

#include <strings.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/store/cold/zone_map.h"

void filter_report_empty(struct filter *filter)
{
	const char *quality = quality_name(filter->empty.quality);
	char first[VALUE_TEXT_SIZE], last[VALUE_TEXT_SIZE];

	time_text(filter->empty.first_end, first);
	time_text(filter->empty.last_end, last);
	if (filter->empty.count == 1)
		notices_say(filter->notices, "the window that ends at %s is %s, and may have had rows", first, quality);
	else if (filter->empty.count)
		notices_say(filter->notices, "%zu windows that end from %s to %s are %s, and may have had rows",
			    filter->empty.count, first, last, quality);
	filter->empty.count = 0;
}

bool filter_touches(const struct filter *filter, int64_t start, int64_t end)
{
	return end > filter->time.low.integer && (start < end ? start : end - 1) <= filter->time.high.integer;
}

/* Decides what to do with an answer of plain rows. Returns true if no later answer can matter. */
static bool place_rows(struct filter *filter, const struct tick *tick)
{
	filter->within = filter_touches(filter, tick->start == TICK_NO_START ? tick->end : tick->start, tick->end);
	filter->passing = filter->output && (filter->within || filter_reads_time(filter));
	if (filter->output && filter_reads_time(filter))
		return false;
	return filter->within ? !filter->output : tick->end > filter->time.low.integer;
}

/* The same, for any other answer. */
static bool place_answer(struct filter *filter, const struct tick *tick)
{
	const struct history_range *range = &filter->range;
	bool has_start = filter->heading->windowed && tick->start != TICK_NO_START;

	if (tick->end <= range->from)
		return false;
	if (range->at)
		filter->within = has_start ? tick->start <= range->from : !filter->too_young;
	else
		filter->within = has_start ? tick->start < range->to : tick->end <= range->to;
	filter->passing = filter->within && filter->output;
	if (filter->passing && range->at && !has_start)
		filter->covered.to = tick->end;
	filter->any |= filter->passing;
	return range->at || !filter->passing;
}

/* The output's answer is begun only at its first row, so that a notice is never printed in the middle of one. */
static bool filter_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct filter *filter = CONTAINER_OF(sink, struct filter, sink);

	(void)error;
	filter->passing = filter->within = filter->has_rows = false;
	if (!filter->done)
		filter->done = filter->by_row ? place_rows(filter, tick) : place_answer(filter, tick);
	filter->found |= filter->within;
	filter->partial |= filter->within && tick->quality >= QUALITY_ESTIMATED;
	filter->tick = *tick;
	/* It may have been provisional when stored, but nothing will replace it here. */
	filter->tick.provisional = false;
	return true;
}

/* A row with no time of its own takes that of its answer. */
static bool is_in_time(const struct filter *filter, const struct value *values)
{
	if (!filter_reads_time(filter) || values[filter->time.column].type == TYPE_NULL)
		return filter->within;
	return zone_map_passes(&values[filter->time.column], &filter->time);
}

static bool filter_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct filter *filter = CONTAINER_OF(sink, struct filter, sink);

	if (!filter->passing || !is_in_time(filter, values))
		return true;
	filter->partial |= grade.quality >= QUALITY_ESTIMATED;
	if (filter->search && grade.quality != QUALITY_OTHER && !zone_map_matches(values, filter->search))
		return true;
	if (!filter->has_rows) {
		filter_report_empty(filter);
		if (!filter->output->begin(filter->output, &filter->tick, error))
			return false;
	}
	filter->any = filter->has_rows = true;
	return filter->output->row(filter->output, values, grade, error);
}

static bool filter_end(struct sink *sink, struct error *error)
{
	struct filter *filter = CONTAINER_OF(sink, struct filter, sink);

	if (filter->passing && filter->has_rows)
		return filter->output->end(filter->output, error);
	if (!filter->passing || !filter->within || filter->tick.quality == QUALITY_EXACT)
		return true;
	if (filter->narrowed)
		return filter->output->begin(filter->output, &filter->tick, error) &&
		       filter->output->end(filter->output, error);
	if (filter->empty.quality != filter->tick.quality)
		filter_report_empty(filter);
	if (!filter->empty.count++)
		filter->empty.first_end = filter->tick.end;
	filter->empty.last_end = filter->tick.end;
	filter->empty.quality = filter->tick.quality;
	return true;
}

struct filter filter_new(struct sink *output, struct notices *notices, struct history_range range)
{
	return (struct filter){ .sink = { .begin = filter_begin, .row = filter_row, .end = filter_end },
				.output = output,
				.notices = notices,
				.range = range,
				.covered = range };
}

void filter_enter(struct filter *filter, const struct heading *heading, bool too_young, bool by_row)
{
	int64_t from = filter->range.from, last = filter->range.to - 1;

	filter->heading = heading;
	filter->too_young = too_young;
	filter->by_row = by_row && heading->streamed;
	filter->done = filter->found = false;
	if (!filter->by_row)
		return;
	if (filter->range.at && from >= 0 && from < INT64_MAX - SECOND) {
		from -= from % SECOND;
		last = from + SECOND - 1;
		filter->covered = (struct history_range){ .from = from, .to = last + 1, .at = true };
	}
	filter->time = (struct search_test){ .column = SIZE_MAX,
					     .low = value_integer(TYPE_TIME, from),
					     .high = value_integer(TYPE_TIME, last) };
	for (size_t i = heading->count; i--;)
		if (heading->columns[i].type == TYPE_TIME && !strcasecmp(heading->columns[i].name, "ts"))
			filter->time.column = i;
}
