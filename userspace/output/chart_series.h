/* A trend holds the time series of a line chart, in bounded memory. Time is divided into a fixed number of buckets,
 * called stretches. As the span grows they are merged in pairs, keeping each series' minimum and maximum. */
#pragma once

#include "cql/exec/sink/sink.h"

enum { TREND_STRETCHES = 1024, TREND_SERIES_LIMIT = 128, TREND_NAME_SIZE = 160 };

/* One series in one stretch. */
struct trend_point {
	double first, last, least, most;
	bool present;
	bool joined; /* there is no gap between the series' previous value and its first value here */
};

/* The answers in one stretch. */
struct trend_stretch {
	int64_t first, last; /* their times */
	enum quality quality;
	bool present;
	bool joined; /* there is no gap before its first answer */
	bool holed;  /* there is a gap between two of its answers */
};

struct trend_series {
	uint64_t key;
	char name[TREND_NAME_SIZE];
	double peak;     /* its largest magnitude */
	uint64_t answer; /* the number of the last answer that it appeared in */
	struct trend_point points[TREND_STRETCHES];
};

/* Zeroed to begin with. */
struct trend {
	uint64_t answers;
	int64_t first, last, now;
	bool joined;    /* there is no gap before the current answer */
	bool forgetful; /* some series was dropped, so one that is kept may lack values from before its peak */
	int shift;      /* a stretch is 2^shift ns */
	struct trend_stretch stretches[TREND_STRETCHES];
	struct trend_series *series[TREND_SERIES_LIMIT];
	size_t count;
	size_t lowest; /* the index of the series with the lowest peak, which is dropped first */
};

void trend_free(struct trend *trend);

/* Begins an answer. Times may come in any order, but only the latest can be `joined` to the one before. */
void trend_begin(struct trend *trend, int64_t time, bool joined, enum quality quality);
/* Lowers the current answer's quality to `quality`, unless it is already worse. */
void trend_lower_quality(struct trend *trend, enum quality quality);
/* Adds a value to the current answer. If there are too many series, the one with the lowest peak is dropped. Sets
 * `unnamed` to a new series, for the caller to name, or else to NULL. False if out of memory. */
bool trend_add(struct trend *trend, uint64_t key, double value, struct trend_series **unnamed);

/* The number of stretches from `first` to `last`, including empty ones, and the array index of the nth of them. */
size_t trend_length(const struct trend *trend);
size_t trend_place(const struct trend *trend, size_t nth);
