/* The time series of a line chart, in bounded memory. Time is divided into a fixed number of buckets.
 * As the span grows they are merged in pairs, keeping each series' minimum and maximum. */
#pragma once

#include "cql/exec/sink/sink.h"

enum { CHART_BUCKETS = 1024, CHART_SERIES_LIMIT = 128, CHART_NAME_SIZE = 160 };

/* One series in one bucket. */
struct chart_point {
	double first, last, least, most;
	bool present;
	bool joined; /* there is no gap between the series' previous value and its first value here */
};

/* The answers in one bucket. */
struct chart_bucket {
	int64_t first, last; /* their times */
	enum quality quality;
	bool present;
	bool joined; /* there is no gap before its first answer */
	bool holed;  /* there is a gap between two of its answers */
};

struct chart_series {
	uint64_t key;
	char name[CHART_NAME_SIZE];
	double peak;     /* its largest magnitude */
	uint64_t answer; /* the number of the last answer that it appeared in */
	struct chart_point points[CHART_BUCKETS];
};

/* Zeroed to begin with. */
struct chart_data {
	uint64_t answers;
	int64_t first, last, now;
	bool joined;    /* there is no gap before the current answer */
	bool forgetful; /* some series was dropped, so one that is kept may lack values from before its peak */
	int shift;      /* a bucket is 2^shift ns */
	struct chart_bucket buckets[CHART_BUCKETS];
	struct chart_series *series[CHART_SERIES_LIMIT];
	size_t count;
	size_t lowest; /* the index of the series with the lowest peak, which is dropped first */
};

void chart_data_free(struct chart_data *data);

/* Begins an answer. Times may come in any order, but only the latest can be `joined` to the one before. */
void chart_data_begin(struct chart_data *data, int64_t time, bool joined, enum quality quality);
/* Lowers the current answer's quality to `quality`, unless it is already worse. */
void chart_data_lower_quality(struct chart_data *data, enum quality quality);
/* Adds a value to the current answer. If there are too many series, the one with the lowest peak is dropped. Sets
 * `unnamed` to a new series, for the caller to name, or else to NULL. False if out of memory. */
bool chart_data_add(struct chart_data *data, uint64_t key, double value, struct chart_series **unnamed);

/* The number of buckets from `first` to `last`, including empty ones, and the array index of the nth of them. */
size_t chart_data_length(const struct chart_data *data);
size_t chart_data_place(const struct chart_data *data, size_t nth);
