/* The compiler: a query's text in, a plan out. */
#pragma once

#include "cql/plan/circuit/circuit.h"
#include "cql/plan/scan/physical.h"

#define TOTAL_STORED_EVERY (60 * SECOND)

struct plan_options {
	int64_t now;                         /* ns since the epoch */
	bool live;                           /* rows then carry their quality */
	bool standing;                       /* registered: what is else answered at the end is answered every second */
	bool no_pushdown;                    /* see physical_scan */
	struct plan_hints *hints;            /* or NULL */
	const char *catalog;                 /* CREATE statements that it may use, or NULL */
	const struct schema *const *schemas; /* of the files given; they must outlive the plan */
	size_t schema_count;
	int64_t shed_above;            /* if it is live */
	const struct time_range *rows; /* the times in the files given, or NULL if they are not known */
};

struct plan {
	struct arena arena;
	const char *text;
	size_t length;
	struct plan_options options;
	const char
		*defines; /* if the text holds no query: the last name that it defines, all of which the plan selects */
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
	int64_t slide;                  /* it ticks only at multiples of this; 0 if time does not matter to it */
	bool total;                     /* it is standing, and would else be answered at the end */
	int64_t every_rows, every_time; /* how its answers are thinned, or 0 */
	struct cadence cadence;         /* of its answers */
	int64_t alert_hold;             /* FOR */
	bool rigid;                     /* its state holds what it has read of its tables, so they cannot be swapped */
	bool reads_history;             /* it reads a stored query, whose gaps are its own */
	bool revised; /* version 0.1.0 gave its text another meaning, so what that version saved for it is not exact */
	struct days days;
	struct column_use column_use;
	struct span idle_alert; /* the name of an alert that it defines and does not run; or of no length */
	double risk;            /* ln(2/δ), where 1 - δ is the confidence of its bounds */
};

/* It has answers to give, as a view or a stream has not. */
static inline bool plan_runs(const struct plan *plan)
{
	return !plan->defines || plan->definition > DEFINES_STREAM;
}

/* NULL on error. */
struct plan *plan_compile(const char *text, size_t length, struct plan_options options, struct error *error);
/* Takes NULL too. */
void plan_free(struct plan *plan);
bool plan_reads(const struct plan *plan, struct field field);
