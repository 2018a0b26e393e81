/* The compiler: a query's text in, a plan out. */
#pragma once

#include "cql/plan/physical.h"

struct plan_options {
	int64_t now;   /* ns since the epoch */
	bool live;     /* rows then carry their quality */
	bool standing; /* registered: a query with no window is answered every second, not at the end */
	bool bare;     /* see physical_scan */
};

struct plan {
	struct arena arena;
	const char *text;
	size_t length;
	struct plan_options options;
	const struct logical *logical;
	struct scan *scans;
	struct layouts *layouts; /* for each scan, when it has tables of its own */
	size_t scan_count;
	struct heading heading;
};

/* NULL on error. */
struct plan *plan_compile(const char *text, size_t length, struct plan_options options, struct error *error);
/* Takes NULL too. */
void plan_free(struct plan *plan);
bool plan_reads(const struct plan *plan, struct field field);
