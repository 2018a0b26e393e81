/* What pktql top knows: the user's settings, and the answers so far. It does no I/O. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/time_parse.h"
#include "userspace/top/query.h"

enum { TOP_LEVEL_LIMIT = 16, TOP_SECONDS = 600 /* of rates that are kept */ };

#define TOP_LATE (3 * SECOND) /* an answer this old is shown as out of date */

/* The parts of the screen, each of which has its own query. */
enum top_part { TOP_RATES, TOP_TABLE, TOP_PART_COUNT };

struct top_row {
	struct value values[TOP_KEY_LIMIT + TOP_MEASURE_COUNT];
	struct grade grade;
};

/* What a query sends to the screen. */
struct top_event {
	enum { TOP_BEGIN, TOP_ROW, TOP_END, TOP_NOTICE, TOP_FAILED } kind;
	union {
		struct tick tick;
		struct top_row row;
		struct error error; /* a notice has only the message */
	};
};

struct top_table {
	struct tick tick;
	bool answered;
	size_t count;
	struct top_row rows[TOP_ROW_LIMIT + 1]; /* and `other` */
};

struct top_second {
	int64_t end; /* ns since the epoch */
	struct value rates[TOP_RATE_COUNT];
	enum quality quality;
};

/* A ring of the last TOP_SECONDS seconds, indexed by seconds since the epoch. */
struct top_rates {
	int64_t latest; /* the end of the latest second, or 0 */
	struct top_second seconds[TOP_SECONDS];
};

/* One step of drilling down or filtering. Esc goes back one level. */
struct top_level {
	struct top_settings settings;
	struct top_rates rates;
};

enum top_overlay { TOP_NO_OVERLAY, TOP_HELP, TOP_CQL };

struct top_model {
	struct top_level levels[TOP_LEVEL_LIMIT];
	size_t depth;
	struct top_settings running; /* those of the table's query; its order matters only if LIMIT cuts rows off */
	bool stale[TOP_PART_COUNT];  /* its query must be restarted */
	struct top_table arriving, latest;
	struct top_second second; /* arriving */

	/* What is shown, which a pause freezes. */
	bool paused;
	int64_t now;
	struct top_table table;
	struct top_rates rates;
	size_t selected;
	bool following; /* the selection stays with its row, when the ranking changes */

	enum top_overlay overlay;
	bool editing;
	char filter_text[TOP_FILTER_SIZE];
	size_t cursor;         /* in `filter_text`, in bytes */
	size_t scrolled, page; /* the first row on the screen, and how many fit: set by drawing */
	char source[256];      /* what is watched */
	char message[1024];
	int64_t message_until;
	bool done;
};

static inline const struct top_settings *top_model_settings(const struct top_model *model)
{
	return &model->levels[model->depth].settings;
}

/* The model is zeroed. */
void top_model_start(struct top_model *model, const struct top_settings *settings);
/* The text of a part's query, which the caller must then start. */
void top_model_begin_query(struct top_model *model, enum top_part part, char query[TOP_QUERY_SIZE]);
void top_model_take_event(struct top_model *model, enum top_part part, const struct top_event *event);
/* Moves the screen's clock; `now` is in ns since the epoch. */
void top_model_advance(struct top_model *model, int64_t now);

/* The daemon said that it had no interface when the query started, and nothing has been counted since. */
bool top_model_has_no_iface(const struct top_model *model);
/* Whether the rates that are shown say that some interface is being watched. */
bool top_model_is_watching(const struct top_model *model);

/* Settings with another filter open a new level. */
void top_model_apply(struct top_model *model, const struct top_settings *settings);
void top_model_go_back(struct top_model *model);
void top_model_pause(struct top_model *model, bool paused);
void top_model_move(struct top_model *model, long rows);
/* It is shown for a few seconds. */
void top_model_show_message(struct top_model *model, const char *message);
