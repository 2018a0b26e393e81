/* Builds a circuit from a resolved query, pushing filters, projections and aggregates toward the sources. */
#pragma once

#include "cql/plan/circuit/circuit.h"

struct builder {
	struct compiler *compiler;
	struct query_context *context;
	struct circuit *circuit;
	int64_t counts_every;      /* OUTPUT EVERY n ROWS, until a source has been given the NODE_COUNT; or 0 */
	bool counts_any;           /* that source can be any stream, not only one with a ROWS window */
	const struct select *main; /* the SELECT whose `other` row is printed, or NULL */
	enum stream_mode mode;     /* of the root */
};

/* What the reader of a body asks of it. */
struct body_request {
	const bool *wanted;   /* by column, or NULL for all; the other columns may be left NULL */
	struct exprs filters; /* over its columns, as inputs */
	bool one_by_one;      /* packets must come one by one and in order, not merged */
	bool as_stream;
};

/* The body's columns, then what only ORDER BY needs if it has no LIMIT. As a stream: its columns and a time. */
struct node *build_body(struct builder *builder, const struct body *body, struct body_request request);
/* The same before any ISTREAM, DSTREAM or RSTREAM. */
struct node *build_answer(struct builder *builder, const struct body *body, struct body_request request);
/* The body with its group keys after its ORDER BY, so that ties do not depend on which columns are selected. */
const struct body *body_order_ties(struct compiler *compiler, const struct body *body);

/* What follows is shared by the files of the builder. */

/* `input` may be NULL. The row starts as the input's. */
struct node *node_add(struct builder *builder, enum node_kind kind, struct node *input);
void node_add_input(struct builder *builder, struct node *node, struct node *input);
/* `filter` and `exprs` are over the expressions in the input's row, and may hold subqueries. If `exprs` is NULL the row
 * does not change. */
struct node *node_map(struct builder *builder, struct node *input, const struct expr *filter,
		      const struct exprs *exprs);
/* Adds a join for each IN (query) in the expression. Returns the last node, whose row has their results. */
struct node *node_join_subqueries(struct builder *builder, struct node *node, const struct expr *expr);
/* Rewrites an expression to read a row: each part that the row holds becomes an EXPR_INPUT. */
const struct expr *expr_over(struct compiler *compiler, const struct exprs *row, const struct expr *expr);
__attribute__((noreturn)) void refuse_ungrouped(struct compiler *compiler, const struct expr *expr);
/* The group keys without the looked-up columns that follow from other keys, as those split no group. */
struct exprs needed_keys(struct compiler *compiler, const struct exprs *groups);

/* What the rest of a SELECT needs from its FROM. */
struct from_request {
	struct exprs exprs;
	struct exprs filters;    /* beside WHERE */
	struct exprs aggregates; /* if the source merges rows, the row has their partial totals and counts */
	bool grouping;           /* it groups, so rows that are equal in `exprs` may be merged */
	bool one_by_one;
	struct node *other;        /* set by build_from: a stored query's `other` rows, under its window */
	bool one_end, destination; /* the pass is for one end of GROUP BY host or port; and which */
};

struct node *build_from(struct builder *builder, const struct select *select, struct from_request *request);
/* What a partial row holds for an aggregate call: how many values it had, and their total. The third is how many of the
 * source's rows were merged. */
const struct expr *merged_count(struct compiler *compiler, const struct expr *call);
const struct expr *merged_value(struct compiler *compiler, const struct expr *call);
const struct expr *merged_rows(struct compiler *compiler, const struct source *source);
/* For a STDDEV of an INT: what a partial row holds in place of its values, in the order of enum spread_part. */
struct exprs merged_spread(struct compiler *compiler, const struct expr *call);

/* The groups of a SELECT, whose row holds its keys and the aggregates in `uses`. */
struct node *build_groups(struct builder *builder, const struct select *select, const struct exprs *uses);
/* Those groups with the forecasts and scores in `uses`, if there are any. */
struct node *build_forecast(struct builder *builder, struct node *groups, const struct select *select,
			    const struct exprs *uses);
/* Groups a node's rows by `keys`, with those aggregates. */
struct node *node_group(struct builder *builder, struct node *input, const struct exprs *keys,
			const struct exprs *calls, const struct traits *traits);
/* Merges the rows of a SELECT's source that have the same keys. The input may hold `calls` already, as partial totals.
 */
struct node *node_partial_aggregate(struct builder *builder, const struct select *select, struct node *input,
				    const struct exprs *keys, const struct exprs *calls, int64_t pane);
