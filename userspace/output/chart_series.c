#include "userspace/output/chart_series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void trend_free(struct trend *trend)
{
	for (size_t i = 0; i < trend->count; i++)
		free(trend->series[i]);
}

/* The arrays are circular, so that the span can grow at both ends. */
static size_t place_of(int64_t stretch)
{
	return (uint64_t)stretch % TREND_STRETCHES;
}

size_t trend_length(const struct trend *trend)
{
	return trend->answers ? (trend->last >> trend->shift) - (trend->first >> trend->shift) + 1 : 0;
}

size_t trend_place(const struct trend *trend, size_t nth)
{
	return place_of((trend->first >> trend->shift) + (int64_t)nth);
}

static void merge_point(struct trend_point *point, const struct trend_point *later)
{
	if (!later->present)
		return;
	if (!point->present)
		*point = *later;
	point->last = later->last;
	point->least = MIN(point->least, later->least);
	point->most = MAX(point->most, later->most);
}

static void merge_stretch(struct trend_stretch *stretch, const struct trend_stretch *later)
{
	if (!later->present)
		return;
	if (!stretch->present) {
		*stretch = *later;
		return;
	}
	stretch->first = MIN(stretch->first, later->first);
	stretch->last = MAX(stretch->last, later->last);
	stretch->quality = MAX(stretch->quality, later->quality);
	stretch->holed |= later->holed || !later->joined;
}

static void widen(struct trend *trend, int doublings)
{
	struct trend_stretch stretches[TREND_STRETCHES] = { 0 };
	int64_t first = trend->first >> trend->shift, length = (int64_t)trend_length(trend);

	for (int64_t n = 0; n < length; n++)
		merge_stretch(&stretches[place_of((first + n) >> doublings)], &trend->stretches[place_of(first + n)]);
	memcpy(trend->stretches, stretches, sizeof stretches);
	for (size_t i = 0; i < trend->count; i++) {
		struct trend_point points[TREND_STRETCHES] = { 0 }, *old = trend->series[i]->points;

		for (int64_t n = 0; n < length; n++)
			merge_point(&points[place_of((first + n) >> doublings)], &old[place_of(first + n)]);
		memcpy(old, points, sizeof points);
	}
	trend->shift += doublings;
}

void trend_begin(struct trend *trend, int64_t time, bool joined, enum quality quality)
{
	int64_t first = trend->answers ? MIN(trend->first, time) : time;
	int64_t last = trend->answers ? MAX(trend->last, time) : time;
	int shift = trend->shift;

	while ((uint64_t)(last >> shift) - (uint64_t)(first >> shift) >= TREND_STRETCHES)
		shift++;
	if (shift > trend->shift)
		widen(trend, shift - trend->shift);
	trend->joined = joined && trend->answers && time == last;
	trend->first = first;
	trend->last = last;
	trend->now = time;
	trend->answers++;
	merge_stretch(
		&trend->stretches[place_of(time >> shift)],
		&(struct trend_stretch){
			.first = time, .last = time, .quality = quality, .present = true, .joined = trend->joined });
}

void trend_lower_quality(struct trend *trend, enum quality quality)
{
	struct trend_stretch *stretch = &trend->stretches[place_of(trend->now >> trend->shift)];

	stretch->quality = MAX(stretch->quality, quality);
}

static void find_lowest(struct trend *trend)
{
	for (size_t i = 0; i < trend->count; i++)
		if (trend->series[i]->peak < trend->series[trend->lowest]->peak)
			trend->lowest = i;
}

static void extend(struct trend *trend, struct trend_series *series, double value)
{
	bool joined = trend->joined && series->answer && series->answer + 1 == trend->answers;

	merge_point(&series->points[place_of(trend->now >> trend->shift)], &(struct trend_point){ .first = value,
												  .last = value,
												  .least = value,
												  .most = value,
												  .present = true,
												  .joined = joined });
	series->answer = trend->answers;
	series->peak = MAX(series->peak, fabs(value));
	if (series == trend->series[trend->lowest] || trend->count < TREND_SERIES_LIMIT ||
	    series->peak < trend->series[trend->lowest]->peak)
		find_lowest(trend);
}

bool trend_add(struct trend *trend, uint64_t key, double value, struct trend_series **unnamed)
{
	struct trend_series *series;

	*unnamed = NULL;
	for (size_t i = 0; i < trend->count; i++) {
		if (trend->series[i]->key == key) {
			extend(trend, trend->series[i], value);
			return true;
		}
	}
	if (trend->count < TREND_SERIES_LIMIT) {
		series = malloc(sizeof *series);
		if (!series)
			return false;
		trend->series[trend->count++] = series;
	} else {
		series = trend->series[trend->lowest];
		trend->forgetful = true;
		if (fabs(value) <= series->peak)
			return true;
	}
	memset(series, 0, sizeof *series);
	series->key = key;
	extend(trend, series, value);
	*unnamed = series;
	return true;
}
