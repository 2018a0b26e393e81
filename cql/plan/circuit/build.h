/* Builds a circuit from a resolved query, pushing filters, projections and aggregates toward the sources. */
#pragma once

#include "cql/plan/circuit/circuit.h"

struct builder {
	struct compiler *compiler;
	struct names *names;
	struct circuit *circuit;
	int64_t counts_every;      /* the next source to be counted has the query answered this often; or 0 */
	bool counts_any;           /* that is any stream, not only one under ROWS */
	const struct select *main; /* the SELECT whose `other` row is printed, or NULL */
	enum stream_mode mode;     /* of the root */
};

/* What the reader of a body asks of it. */
struct request_for_rows {
	const bool *wanted;   /* by column, or NULL for all. The rest may be NULL. */
	struct exprs filters; /* over its columns, as inputs */
	bool singly;          /* packets must come one by one and in order, not merged */
	bool as_stream;
};

/* The body's columns, then what only ORDER BY needs if it has no LIMIT. As a stream: its columns and a time. */
struct node *build_body(struct builder *builder, const struct body *body, struct request_for_rows request);
/* Its answer, before any stream operator. */
struct node *build_answer(struct builder *builder, const struct body *body, struct request_for_rows request);
/* The body with its group keys after its ORDER BY, so that ties do not depend on which columns are selected. */
const struct body *body_order_ties(struct compiler *compiler, const struct body *body);

/* What follows is shared by the files of the builder. */

/* `input` may be NULL. The row starts as the input's. */
struct node *node_add(struct builder *builder, enum node_kind kind, struct node *input);
void node_add_input(struct builder *builder, struct node *node, struct node *input);
/* `filter` and `exprs` are over what the input's row holds, and may hold subqueries. With NULL `exprs` the row stays.
 */
struct node *node_map(struct builder *builder, struct node *input, const struct expr *filter,
		      const struct exprs *exprs);
/* Joins the subqueries in an expression to the node, and returns the node that has their verdicts. */
struct node *node_mark(struct builder *builder, struct node *node, const struct expr *expr);
/* An expression over what a row holds, as one over its values. */
const struct expr *expr_over(struct compiler *compiler, const struct exprs *row, const struct expr *expr);
__attribute__((noreturn)) void refuse_ungrouped(struct compiler *compiler, const struct expr *expr);
/* Those keys less any table's column that follows from the others, and so parts no groups. */
struct exprs needed_keys(struct compiler *compiler, const struct exprs *groups);

/* What the top of a SELECT needs from its FROM. */
struct demand {
	struct exprs exprs;
	struct exprs filters;    /* beside WHERE */
	struct exprs aggregates; /* whose rows may be merged below; those that were are then in the row, as are their
				    counts */
	bool grouping;           /* so rows that it cannot tell apart may be merged */
	bool singly;
	struct node *other;        /* is set to the `other` rows of a stored query, under its window */
	bool one_end, destination; /* the pass is for one end of GROUP BY host or port; and which */
};

struct node *build_from(struct builder *builder, const struct select *select, struct demand *demand);
/* The aggregates that stand for a call in merged rows: how many values it took, and their fold; and how many rows of
 * that source were merged. */
const struct expr *merged_count(struct compiler *compiler, const struct expr *call);
const struct expr *merged_value(struct compiler *compiler, const struct expr *call);
const struct expr *merged_rows(struct compiler *compiler, const struct source *source);

/* The groups of a SELECT, whose row holds its keys and the aggregates in `uses`. */
struct node *build_groups(struct builder *builder, const struct select *select, const struct exprs *uses);
/* Those groups with the forecasts and scores in `uses`, if there are any. */
struct node *build_forecast(struct builder *builder, struct node *groups, const struct select *select,
			    const struct exprs *uses);
/* Groups a node's rows by `keys`, with those aggregates. */
struct node *node_group(struct builder *builder, struct node *input, const struct exprs *keys,
			const struct exprs *calls, const struct traits *traits);
/* Merges the rows of a SELECT's source that have the same keys. `calls` may be in its row already, as totals. */
struct node *node_partial_aggregate(struct builder *builder, const struct select *select, struct node *input,
				    const struct exprs *keys, const struct exprs *calls, int64_t pane);
