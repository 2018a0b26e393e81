/* Builds the nodes for one source of a FROM. The types of source, in cql/plan/sources/, use these. */
#pragma once

#include "cql/plan/circuit/build.h"
#include "cql/plan/sources/source_type.h"

/* What the SELECT needs from one source. */
struct source_needs {
	struct exprs values;
	struct exprs merged;             /* aggregates, for its partial rows */
	struct exprs filters;            /* on its own rows */
	struct exprs join_conditions;    /* on the join that brings it in */
	struct exprs filters_after_join; /* on the rows of that join */
};

struct from {
	struct builder *builder;
	struct compiler *compiler;
	const struct select *select;
	struct from_request *request;
	struct source_needs needs[SOURCE_LIMIT];
	struct exprs subquery_filters; /* tested after all the joins */
};

/* Whether OUTPUT EVERY n ROWS counts this source's rows; and whether its rows are merged into partial aggregates. */
bool from_counts_rows(const struct from *from, const struct source *source);
bool from_merges_rows(const struct from *from, const struct source *source);
struct node *from_build_source(struct from *from, const struct source *source, struct source_needs *needs);
/* The node that reads an input, with all its columns. */
struct node *from_build_input(struct from *from, const struct source *source, const struct source_needs *needs);

/* For the source types. These two suit any source that only reads rows. */
struct node *from_build_any(struct from *from, const struct source *source, struct source_needs *needs);
bool from_can_total(struct compiler *compiler, const struct source *source, const struct expr *call);
/* The rows that pass the source's filters and its sample, projected to `row` unless that is NULL. */
struct node *from_build_rows(struct from *from, const struct source *source, struct source_needs *needs,
			     const struct exprs *row);
/* What a partial row holds: the values, how many rows it stands for, and the totals; and a node that makes such rows.
 */
struct exprs from_partial_row(struct from *from, const struct source *source, const struct source_needs *needs);
struct node *from_merge_rows(struct from *from, const struct source *source, const struct source_needs *needs,
			     struct node *rows, int64_t pane);
struct node *from_add_window(struct builder *builder, struct node *node, const struct source *source);
struct node *from_add_estimator(struct builder *builder, enum node_kind kind, struct node *input,
				const struct source *source);
/* The expressions over `row` that will be summed. A sampler notes their largest values, for the error bound. */
struct exprs from_summands(const struct from *from, const struct exprs *row);
struct exprs source_columns(struct compiler *compiler, const struct source *source);
/* Set the flag of each column of a source that is read. */
void expr_mark_columns(const struct expr *expr, bool *wanted);
void exprs_mark_columns(const struct exprs *exprs, bool *wanted);
