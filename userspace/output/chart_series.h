/* Series over time, in bounded memory. As time grows its stretches are merged in pairs, and keep their extremes. */
#pragma once

#include "cql/exec/sink/sink.h"

enum { TREND_STRETCHES = 1024, TREND_SERIES_LIMIT = 128, TREND_NAME_SIZE = 160 };

/* One series in one stretch. */
struct trend_point {
	double first, last, least, most;
	bool present;
	bool joined; /* its first value follows on from the series' value before, with no gap */
};

/* The answers in one stretch. */
struct trend_stretch {
	int64_t first, last; /* their times */
	enum quality quality;
	bool present;
	bool joined; /* the first follows on from the answer before */
	bool holed;  /* a later one does not */
};

struct trend_series {
	uint64_t key;
	char name[TREND_NAME_SIZE];
	double peak;     /* its largest magnitude */
	uint64_t answer; /* the number of the last that it was in */
	struct trend_point points[TREND_STRETCHES];
};

/* Zeroed to begin with. */
struct trend {
	uint64_t answers;
	int64_t first, last, now;
	bool joined;    /* the answer under way */
	bool forgetful; /* a series was left out, so one that is kept may lack values from before its peak */
	int shift;      /* a stretch is 2^shift ns */
	struct trend_stretch stretches[TREND_STRETCHES];
	struct trend_series *series[TREND_SERIES_LIMIT];
	size_t count;
	size_t lowest; /* once it is full: the series with the lowest peak */
};

void trend_free(struct trend *trend);

/* Begins an answer. Times may come in any order, but only the latest can be `joined` to the one before. */
void trend_begin(struct trend *trend, int64_t time, bool joined, enum quality quality);
/* The answer under way is at best this good. */
void trend_doubt(struct trend *trend, enum quality quality);
/* Adds a value to that answer. When it is full, the series with the lowest peak gives way. `unnamed` is set to a series
 * that is new, for the caller to name, or else to NULL. False without memory. */
bool trend_add(struct trend *trend, uint64_t key, double value, struct trend_series **unnamed);

/* The stretches from `first` to `last` in order, some of them empty: how many, and where the nth is in the arrays. */
size_t trend_length(const struct trend *trend);
size_t trend_place(const struct trend *trend, size_t nth);
