/* The CQL behind each part of pktql top. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/result_columns.h"

enum {
	TOP_KEY_LIMIT = 5,
	TOP_ROW_LIMIT = 500,
	TOP_FILTER_SIZE = 1024,
	TOP_QUERY_SIZE = TOP_FILTER_SIZE + 512,
	TOP_WINDOW_COUNT = 3,
};

/* The columns that follow a view's keys. */
enum top_measure { TOP_BPS, TOP_PPS, TOP_BYTES, TOP_PACKETS, TOP_MEASURE_COUNT };
/* The columns of the rates. */
enum { TOP_BPS_IN, TOP_BPS_OUT, TOP_PPS_IN, TOP_PPS_OUT, TOP_RATE_COUNT };
enum { TOP_TALKERS, TOP_PORTS, TOP_CONVERSATIONS, TOP_TARGETS, TOP_VIEW_COUNT };

struct top_view {
	const char *name;
	size_t key_count;
	struct heading_column keys[TOP_KEY_LIMIT];
	int next; /* the view that a row opens into */
};

extern const struct top_view top_views[TOP_VIEW_COUNT];
extern const struct heading_column top_measures[TOP_MEASURE_COUNT];
extern const char *const top_windows[TOP_WINDOW_COUNT];

/* What the user has chosen for the table. */
struct top_settings {
	int view, window;
	enum top_measure order;
	bool ascending;
	char filter[TOP_FILTER_SIZE]; /* a condition, or empty */
};

/* Both write the query with each clause on its own line. */
void top_query_table(const struct top_settings *settings, char query[TOP_QUERY_SIZE]);
void top_query_rates(const struct top_settings *settings, char query[TOP_QUERY_SIZE]);

/* Sets the filter to a condition, or to the one that a bare address, network, port or protocol stands for. An error is
 * located in `typed`, and changes nothing. */
bool top_query_filter(struct top_settings *settings, const char *typed, struct error *error);
/* Narrows the filter to the row with these keys, and turns to the view that it opens into. */
bool top_query_drill(struct top_settings *settings, const struct value *keys, struct error *error);
