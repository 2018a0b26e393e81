/* Forecasts one series from its own past, and scores how unusual each new value is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	FORECAST_MODEL_LAGS = 12,      /* values that a forecast is made from */
	FORECAST_MODEL_EXAMPLES = 128, /* values that a fit learns to forecast */
	FORECAST_MODEL_REFIT = 16,     /* values between fits */
	FORECAST_MODEL_PATIENCE = 32,  /* anomalous values in a row, after which they count as normal */
	FORECAST_MODEL_BLOCK = 32,     /* values that share one peak */
	FORECAST_MODEL_BLOCKS = 48,    /* blocks whose peaks are remembered */
	FORECAST_MODEL_KEPT = FORECAST_MODEL_LAGS + FORECAST_MODEL_EXAMPLES + FORECAST_MODEL_REFIT,
};

/* A least-squares support vector machine. Its support vectors are the lags of the values before `end`. */
struct forecast_model_fit {
	int64_t end;
	double centre, scale; /* what normalises a value; a scale of 0 is a constant series */
	double bias, weights[FORECAST_MODEL_EXAMPLES];
};

/* The largest recent residuals in each block of values: those above the forecast, and those below. */
struct forecast_model_peaks {
	double above[FORECAST_MODEL_BLOCKS], below[FORECAST_MODEL_BLOCKS];
};

/* Zeroed, it has seen nothing. It is saved as bytes, so it has no pointers, and its size is a multiple of 8. */
struct forecast_model {
	int64_t count; /* of the values that it has learned from */

	/* The series as the fit sees it, with forecasts standing in for short gaps and for anomalies. */
	int64_t length;
	double values[FORECAST_MODEL_KEPT];   /* a ring */
	int64_t unsettled;                    /* values to come before the lags are clear of the last gap */
	int64_t run;                          /* anomalous values in a row, up to now */
	double held[FORECAST_MODEL_PATIENCE]; /* those values */
	double highest, lowest;               /* of their residuals */
	struct forecast_model_fit fit;

	double typical; /* the mean size of recent residuals */
	double drift;   /* their moving average, with signs */
	struct forecast_model_peaks residuals, drifts;
	int64_t silent;      /* the last value was 0 */
	int64_t silences[2]; /* `count` at the end of the last two runs of zeros, the later first */
};

struct forecast {
	bool known;      /* the model has seen enough values */
	double expected; /* from the past alone */
	double score;    /* 0 or more, and finite; 1 or more is anomalous */
};

/* Forecasts the next value, scores `value` against that, and then learns from it. `skipped` windows with no value lie
 * between the last one and this. The same calls always give the same results. A value that is not finite is a gap. */
struct forecast forecast_model_step(struct forecast_model *model, double value, int64_t skipped);
