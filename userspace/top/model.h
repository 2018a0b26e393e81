/* What pktql top knows: what is asked, and the answers so far. It does no I/O. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/time_parse.h"
#include "userspace/top/query.h"

enum { TOP_LEVEL_LIMIT = 16, TOP_SECONDS = 600 /* of rates that are kept */ };

#define TOP_LATE (3 * SECOND) /* an answer this old is no longer the present */

/* Each has a query of its own. */
enum top_part { TOP_RATES, TOP_TABLE, TOP_PART_COUNT };

struct top_row {
	struct value values[TOP_KEY_LIMIT + TOP_MEASURE_COUNT];
	struct grade grade;
};

/* From a query. */
struct top_news {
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

/* Each second lies at its number, modulo their count. */
struct top_rates {
	int64_t latest; /* the end of one, or 0 */
	struct top_second seconds[TOP_SECONDS];
};

/* Where drilling down or filtering has led. */
struct top_level {
	struct top_question question;
	struct top_rates rates;
};

enum top_overlay { TOP_NO_OVERLAY, TOP_HELP, TOP_CQL };

struct top_model {
	struct top_level levels[TOP_LEVEL_LIMIT];
	size_t depth;
	struct top_question asked;  /* by the table's query, whose order matters only if it leaves rows out */
	bool stale[TOP_PART_COUNT]; /* its query has to be started anew */
	struct top_table arriving, latest;
	struct top_second second; /* arriving */

	/* What is shown, which a pause holds still. */
	bool paused;
	int64_t now;
	struct top_table table;
	struct top_rates rates;
	size_t selected;
	bool following; /* the selection stays with its row, and not at its place */

	enum top_overlay overlay;
	bool editing;
	char draft[TOP_FILTER_SIZE];
	size_t cursor;         /* in the draft, in bytes */
	size_t scrolled, page; /* the first row on the screen, and how many fit: set by drawing */
	char source[256];      /* what is watched */
	char message[1024];
	int64_t message_until;
	bool done;
};

static inline const struct top_question *top_model_question(const struct top_model *model)
{
	return &model->levels[model->depth].question;
}

/* The model is zeroed. */
void top_model_start(struct top_model *model, const struct top_question *question);
/* The text of a part's query, for whoever is about to start it. */
void top_model_begin_query(struct top_model *model, enum top_part part, char query[TOP_QUERY_SIZE]);
void top_model_hear(struct top_model *model, enum top_part part, const struct top_news *news);
/* Time passes; `now` is in ns since the epoch. */
void top_model_advance(struct top_model *model, int64_t now);

/* Whether the rates that are shown say that some interface is being watched. */
bool top_model_is_watching(const struct top_model *model);

/* One with another filter is a level deeper. */
void top_model_ask(struct top_model *model, const struct top_question *question);
void top_model_go_back(struct top_model *model);
void top_model_pause(struct top_model *model, bool paused);
void top_model_move(struct top_model *model, long rows);
/* For the next few seconds. */
void top_model_say(struct top_model *model, const char *message);
