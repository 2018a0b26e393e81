/* The inside of an upper half, for the files that make it up. */
#pragma once

#include "cql/exec/finalize.h"
#include "cql/exec/upper.h"

struct upper {
	struct compiler setup;
	struct arena arena;
	const struct plan *plan;
	const struct leaf *leaf;
	const struct logical *logical;
	struct upper_options options;
	bool live, grouped;
	struct state_layout layout;
	struct panes panes;
	struct answer answer;
	struct coverage coverage;
	struct unpack *intakes; /* for each scan */
	int64_t next_end;       /* of the tick to answer next; 0 before the first */
	int64_t lost;           /* plain rows */
	int64_t row_time;
	bool inexact;
	bool restoring; /* its header has come */
};

/* The end of the last tick that was answered or, live, that came before the start. */
static inline int64_t upper_answered(const struct upper *upper)
{
	int64_t slide = upper->logical->window.slide, from = upper->coverage.from;

	return upper->next_end ? upper->next_end - slide : upper->live && slide ? from - from % slide : 0;
}
