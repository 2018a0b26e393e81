/* Builds the nodes for one source of a FROM. The types of source, in cql/plan/sources/, use these. */
#pragma once

#include "cql/plan/circuit/build.h"
#include "cql/plan/sources/source_type.h"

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

/* For the source types. These two suit any source that only reads rows. */
struct node *from_build_any(struct from *from, const struct source *source, struct share_of_from *share);
bool from_can_total(struct compiler *compiler, const struct source *source, const struct expr *call);
/* The rows that meet their own conditions and are in the sample, as `row` has them, or whole if that is NULL. */
struct node *from_build_rows(struct from *from, const struct source *source, struct share_of_from *share,
			     const struct exprs *row);
/* What a partial row holds: the values, how many rows it stands for, and the totals; and a node that makes such rows.
 */
struct exprs from_partial_row(struct from *from, const struct source *source, const struct share_of_from *share);
struct node *from_merge_rows(struct from *from, const struct source *source, const struct share_of_from *share,
			     struct node *rows, int64_t pane);
struct node *from_add_window(struct builder *builder, struct node *node, const struct source *source);
struct node *from_add_estimator(struct builder *builder, enum node_kind kind, struct node *input,
				const struct source *source);
/* What will be summed of such rows. Whatever samples them notes the largest first, as the error bound needs it. */
struct exprs from_summands(const struct from *from, const struct exprs *row);
struct exprs source_columns(struct compiler *compiler, const struct source *source);
/* Set the flag of each column of a source that is read. */
void expr_mark_columns(const struct expr *expr, bool *wanted);
void exprs_mark_columns(const struct exprs *exprs, bool *wanted);
