/* Forecasts one series from its own past, and scores how unusual each new value is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	FORECASTER_LAGS = 12,      /* values that a forecast is made from */
	FORECASTER_EXAMPLES = 128, /* values that a fit learns to forecast */
	FORECASTER_REFIT = 16,     /* values between fits */
	FORECASTER_PATIENCE = 32,  /* anomalous values in a row, after which they count as normal */
	FORECASTER_BLOCK = 32,     /* values that share one peak */
	FORECASTER_BLOCKS = 48,    /* that are remembered */
	FORECASTER_KEPT = FORECASTER_LAGS + FORECASTER_EXAMPLES + FORECASTER_REFIT,
};

/* A least-squares support vector machine. Its support vectors are the lags of the values before `end`. */
struct forecaster_fit {
	int64_t end;
	double centre, scale; /* what normalises a value; a scale of 0 is a constant series */
	double bias, weights[FORECASTER_EXAMPLES];
};

/* The largest recent residuals in each block of values: those above the forecast, and those below. */
struct forecaster_peaks {
	double above[FORECASTER_BLOCKS], below[FORECASTER_BLOCKS];
};

/* Zeroed, it has seen nothing. It has no pointers, is kept as bytes, and its size is a multiple of 8. */
struct forecaster {
	int64_t count; /* of the values that it has learned from */

	/* The series as the fit sees it, with forecasts standing in for short gaps and for anomalies. */
	int64_t length;
	double values[FORECASTER_KEPT]; /* a ring */
	int64_t unsettled;              /* values to come before the lags are clear of the last gap */
	int64_t run;                    /* anomalous values in a row, up to now */
	double held[FORECASTER_PATIENCE];
	double highest, lowest; /* of their residuals */
	struct forecaster_fit fit;

	double typical; /* the mean size of recent residuals */
	double drift;   /* their moving average, with signs */
	struct forecaster_peaks residuals, drifts;
	int64_t silent;      /* the last value was 0 */
	int64_t silences[2]; /* `count` at the end of the last two runs of zeros, the later first */
};

struct forecast {
	bool known;      /* there was enough past */
	double expected; /* from the past alone */
	double score;    /* 0 or more, and finite; 1 or more is anomalous */
};

/* Forecasts the next value, scores `value` against that, and then learns from it. `skipped` windows with no value lie
 * between the last one and this. The same calls always give the same results. A value that is not finite is a gap. */
struct forecast forecaster_step(struct forecaster *forecaster, double value, int64_t skipped);
