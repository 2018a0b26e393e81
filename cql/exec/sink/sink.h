/* A sink is whatever takes a query's answers: a printer, the store, an alert. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/value.h"

/* From best to worst. */
enum quality { QUALITY_EXACT, QUALITY_SHORT, QUALITY_ESTIMATED, QUALITY_PARTIAL, QUALITY_OTHER };

const char *quality_name(enum quality quality);

/* The quality and error bound of one row. */
struct grade {
	enum quality quality;
	bool bounded;
	double error; /* if bounded: the largest relative error of its counts and sums */
};

#define GRADE(name) ((struct grade){ .quality = (name) })

#define TICK_NO_START INT64_MIN /* the window holds all since the query began; window_start is NULL */

/* One answer: a window's, the only one of a query with no window, or the next few plain rows. */
struct tick {
	int64_t start, end; /* ns since the epoch, if the query has a window; else `end` may say when it was answered */
	enum quality quality;
	bool provisional; /* the answer so far: the next one replaces it */
};

/* Each answer is begin, any number of rows, end. False stops the query. A row's values last only for the call. */
struct sink {
	bool (*begin)(struct sink *sink, const struct tick *tick, struct error *error);
	bool (*row)(struct sink *sink, const struct value *values, struct grade grade, struct error *error);
	bool (*end)(struct sink *sink, struct error *error);
};

/* Callbacks that do nothing. */
bool sink_skip_begin(struct sink *sink, const struct tick *tick, struct error *error);
bool sink_skip_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error);
bool sink_skip_end(struct sink *sink, struct error *error);

/* Gives notice of an inexact answer that has no row to show its quality. */
void sink_report_empty(struct notices *notices, int64_t end, enum quality quality);
