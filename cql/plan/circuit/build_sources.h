/* What the two files that build a FROM share. */
#pragma once

#include "cql/plan/circuit/build.h"

/* What one source must give. */
struct share_of_from {
	struct exprs values;
	struct exprs merged;     /* aggregates */
	struct exprs before;     /* conditions on its own rows */
	struct exprs joining;    /* on the join that brings it in */
	struct exprs afterwards; /* once it has been */
};

struct from {
	struct builder *builder;
	struct compiler *compiler;
	const struct select *select;
	struct demand *demand;
	struct share_of_from shares[SOURCE_LIMIT];
	struct exprs last; /* conditions with subqueries */
};

/* Whether the query is answered every so many of the source's rows; and whether rows alike are merged below. */
bool from_counts(const struct from *from, const struct source *source);
bool from_merges(const struct from *from, const struct source *source);
struct node *from_build_source(struct from *from, const struct source *source, struct share_of_from *share);
/* Just its rows, with all their columns. */
struct node *from_build_input(struct from *from, const struct source *source, const struct share_of_from *share);
