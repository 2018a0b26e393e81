#include "userspace/output/chart_data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void chart_data_free(struct chart_data *data)
{
	for (size_t i = 0; i < data->count; i++)
		free(data->series[i]);
}

/* The arrays are circular, so that the span can grow at both ends. */
static size_t place_of(int64_t bucket)
{
	return (uint64_t)bucket % CHART_BUCKETS;
}

size_t chart_data_length(const struct chart_data *data)
{
	return data->answers ? (data->last >> data->shift) - (data->first >> data->shift) + 1 : 0;
}

size_t chart_data_place(const struct chart_data *data, size_t nth)
{
	return place_of((data->first >> data->shift) + (int64_t)nth);
}

static void merge_point(struct chart_point *point, const struct chart_point *later)
{
	if (!later->present)
		return;
	if (!point->present)
		*point = *later;
	point->last = later->last;
	point->least = MIN(point->least, later->least);
	point->most = MAX(point->most, later->most);
}

static void merge_bucket(struct chart_bucket *bucket, const struct chart_bucket *later)
{
	if (!later->present)
		return;
	if (!bucket->present) {
		*bucket = *later;
		return;
	}
	bucket->first = MIN(bucket->first, later->first);
	bucket->last = MAX(bucket->last, later->last);
	bucket->quality = MAX(bucket->quality, later->quality);
	bucket->holed |= later->holed || !later->joined;
}

static void widen(struct chart_data *data, int doublings)
{
	struct chart_bucket buckets[CHART_BUCKETS] = { 0 };
	int64_t first = data->first >> data->shift, length = (int64_t)chart_data_length(data);

	for (int64_t n = 0; n < length; n++)
		merge_bucket(&buckets[place_of((first + n) >> doublings)], &data->buckets[place_of(first + n)]);
	memcpy(data->buckets, buckets, sizeof buckets);
	for (size_t i = 0; i < data->count; i++) {
		struct chart_point points[CHART_BUCKETS] = { 0 }, *old = data->series[i]->points;

		for (int64_t n = 0; n < length; n++)
			merge_point(&points[place_of((first + n) >> doublings)], &old[place_of(first + n)]);
		memcpy(old, points, sizeof points);
	}
	data->shift += doublings;
}

void chart_data_begin(struct chart_data *data, int64_t time, bool joined, enum quality quality)
{
	int64_t first = data->answers ? MIN(data->first, time) : time;
	int64_t last = data->answers ? MAX(data->last, time) : time;
	int shift = data->shift;

	while ((uint64_t)(last >> shift) - (uint64_t)(first >> shift) >= CHART_BUCKETS)
		shift++;
	if (shift > data->shift)
		widen(data, shift - data->shift);
	data->joined = joined && data->answers && time == last;
	data->first = first;
	data->last = last;
	data->now = time;
	data->answers++;
	merge_bucket(
		&data->buckets[place_of(time >> shift)],
		&(struct chart_bucket){
			.first = time, .last = time, .quality = quality, .present = true, .joined = data->joined });
}

void chart_data_lower_quality(struct chart_data *data, enum quality quality)
{
	struct chart_bucket *bucket = &data->buckets[place_of(data->now >> data->shift)];

	bucket->quality = MAX(bucket->quality, quality);
}

static void find_lowest(struct chart_data *data)
{
	for (size_t i = 0; i < data->count; i++)
		if (data->series[i]->peak < data->series[data->lowest]->peak)
			data->lowest = i;
}

static void extend(struct chart_data *data, struct chart_series *series, double value)
{
	bool joined = data->joined && series->answer && series->answer + 1 == data->answers;

	merge_point(&series->points[place_of(data->now >> data->shift)], &(struct chart_point){ .first = value,
												.last = value,
												.least = value,
												.most = value,
												.present = true,
												.joined = joined });
	series->answer = data->answers;
	series->peak = MAX(series->peak, fabs(value));
	if (series == data->series[data->lowest] || data->count < CHART_SERIES_LIMIT ||
	    series->peak < data->series[data->lowest]->peak)
		find_lowest(data);
}

bool chart_data_add(struct chart_data *data, uint64_t key, double value, struct chart_series **unnamed)
{
	struct chart_series *series;

	*unnamed = NULL;
	for (size_t i = 0; i < data->count; i++) {
		if (data->series[i]->key == key) {
			extend(data, data->series[i], value);
			return true;
		}
	}
	if (data->count < CHART_SERIES_LIMIT) {
		series = malloc(sizeof *series);
		if (!series)
			return false;
		data->series[data->count++] = series;
	} else {
		series = data->series[data->lowest];
		data->forgetful = true;
		if (fabs(value) <= series->peak)
			return true;
	}
	memset(series, 0, sizeof *series);
	series->key = key;
	extend(data, series, value);
	*unnamed = series;
	return true;
}
