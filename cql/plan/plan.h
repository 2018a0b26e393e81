/* The compiler: it turns a query's text into a plan. A plan never changes once its tables are attached. */
#pragma once

#include "cql/plan/circuit/circuit.h"
#include "cql/plan/scan/pushdown.h"

#define TOTAL_STORED_EVERY (60 * SECOND)

struct plan_options {
	int64_t now;                         /* ns since the epoch */
	bool live;                           /* it follows the clock, and its rows carry their quality */
	bool standing;                       /* it runs in the daemon, so a running total is answered every second */
	bool no_pushdown;                    /* see push_down */
	struct plan_hints *hints;            /* or NULL */
	const char *catalog;                 /* CREATE statements that it may use, or NULL */
	const struct schema *const *schemas; /* of the files given; they must outlive the plan */
	size_t schema_count;
	int64_t shed_above;            /* the load above which a live scan starts to sample */
	const struct time_range *rows; /* the times in the files given, or NULL if they are not known */
};

struct plan {
	struct arena arena;
	const char *text;
	size_t length;
	struct plan_options options;
	const char
		*defines; /* if the text holds no query, the last name that it defines; the plan selects all of that */
	size_t definition_count;
	enum { DEFINES_VIEW, DEFINES_STREAM, DEFINES_SYNOPSIS, DEFINES_ALERT } definition;
	const char **used; /* names from the catalog */
	size_t used_count;

	const struct circuit *circuit;
	struct scan *scans;
	size_t scan_count;
	const struct input *inputs;
	size_t input_count;

	struct heading heading;
	int64_t slide; /* it ticks only at multiples of this; 0 if time does not matter to it */
	bool total;    /* a running total: a standing query that would otherwise be answered at the end */
	int64_t every_rows, every_time; /* OUTPUT EVERY, or 0 */
	struct schedule schedule;       /* of its answers */
	int64_t alert_hold;             /* an alert's FOR, in ns */
	bool depends_on_tables; /* its state depends on its tables' rows, so it must restart if one is replaced */
	bool reads_history;     /* it reads a stored query, whose gaps are its own */
	bool meaning_changed;   /* since version 0.1.0, so what that saved for it is not exact */
	struct days days;
	struct column_use column_use;
	struct span idle_alert;    /* the name of an alert that is defined but not run; else empty */
	double log_two_over_delta; /* ln(2/δ), where 1 - δ is the confidence of its bounds */
};

/* Whether it gives answers. The definition of a view or a stream does not. */
static inline bool plan_runs(const struct plan *plan)
{
	return !plan->defines || plan->definition > DEFINES_STREAM;
}

/* NULL on error. */
struct plan *plan_compile(const char *text, size_t length, struct plan_options options, struct error *error);
/* Takes NULL too. */
void plan_free(struct plan *plan);
bool plan_reads(const struct plan *plan, struct field field);
