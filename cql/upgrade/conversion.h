/* What the files of the converter share: the old plan, told in terms of the new one, and ways to move rows.
 *
 * In version 1 a pass over packets was a leaf, which merged its rows pane by pane. A query that was one simple
 * aggregate was just a leaf, as was such a subquery over a tumbling window. Any other had a circuit above its leaves,
 * in which every node sent changes.
 *
 * A function that fails leaves through compiler_abandon. */
#pragma once

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/operators/group_table.h"
#include "cql/upgrade/old_checkpoint.h"

#define NO_COLUMN SIZE_MAX

/* The numbers are part of the signature. */
enum old_kind {
	OLD_LEAF,
	OLD_INPUT,
	OLD_MAP,
	OLD_WINDOW,
	OLD_ROWS,
	OLD_JOIN,
	OLD_INDEX_JOIN,
	OLD_GROUP,
	OLD_RANK,
	OLD_LIMIT,
	OLD_COUNT,
	OLD_STREAM,
	OLD_SAMPLE,
	OLD_SYNOPSIS,
	OLD_SPREAD,
	OLD_FORECAST,
};

enum { OLD_MARKS = 4 };
/* The marks of a window; of a grouping, after WATCHED; and of a join. The last of any node is op->largest. */
enum { MARK_ENTERED = 0, MARK_BEGUN = 1, MARK_EVICTED = 2, MARK_FANOUT = 2 };

struct old_node {
	enum old_kind kind;
	size_t part;
	struct exprs columns;
	size_t word_count; /* of its first table and of its panes */
	int64_t marks[OLD_MARKS];
	struct exprs folds; /* of a grouping */
};

/* What an operator's rows were. */
struct old_row {
	struct exprs columns;
	size_t *places; /* for each new column, the old one or NO_COLUMN; for a variance, that of its total */
};

/* A fold of some rows. */
struct old_total {
	int64_t count;
	struct value value; /* unless it is a count, or a sum of INT */
	__int128 sum;
	double rest;     /* of a FLOAT sum: what the value leaves out */
	double variance; /* or NAN if it was not kept */
};

/* A source whose rows were partial aggregates: some values, and then some totals. */
struct old_source {
	struct exprs values, totals;
	struct op *op;       /* the scan; or else the operator that gives those rows now */
	struct op *grouping; /* that they go straight to, or through a window; or NULL */
	struct old_group_input *group_inputs;
	size_t group_input_count;
	bool direct; /* they lack columns that today's rows have, so they can only be merged into the groups */

	struct old_leaf *leaf;   /* or NULL */
	struct old_node *merger; /* of a stream's rows; or NULL */
	size_t first_scan, scan_count;
};

/* What stood in the place of an operator. */
struct counterpart {
	struct old_node *node; /* or NULL */
	struct old_row row;
	struct old_source *source;       /* if its rows are straight from one */
	bool was_leaf;                   /* with all below it */
	struct old_node *answers;        /* the window that then held its last answer; or NULL */
	bool restarts;                   /* a grouping whose windows start again */
	struct exprs keys, calls, folds; /* of a grouping */
};

/* Where today's plan does not tell what the old one was, each possibility is tried against the signature. */
struct guesses {
	struct {
		size_t chosen, count;
	} items[32];
	size_t count; /* that this attempt has made */
};

struct conversion {
	struct compiler compiler;
	struct arena arena;
	struct executor *executor;
	struct scheduler *scheduler;
	const struct old_checkpoint *old;

	struct counterpart *counterparts; /* by the new nodes' places */
	struct old_node **nodes;
	size_t node_count;
	struct old_source **sources;
	size_t source_count;

	struct guesses guesses;
	size_t wraps;           /* how often the query was `SELECT * FROM` another, which it is now planned as */
	struct exprs estimates; /* that its error bound rested on, if it has none now */

	struct sample_error heaviest; /* of all the time so far */

	/* Scratch. */
	struct budget budget;
	struct hash_table tables[2];
	struct value *old_values, *new_values;
	struct old_total *totals;
	struct vector *columns;
	struct one_value *cells;
};

static inline struct counterpart *counterpart_of(const struct conversion *conversion, const struct op *op)
{
	return &conversion->counterparts[op->node->place];
}

static inline bool is_grouping(const struct node *node)
{
	return (node->kind == NODE_GROUP || node->kind == NODE_AGGREGATE || node->kind == NODE_SLIDING_AGGREGATE) &&
	       !node->grouping.partial;
}

/* Whether it is a window that the query asked for, rather than one that holds a snapshot. */
static inline bool is_source_window(const struct node *node)
{
	return node->kind == NODE_WINDOW_BOUNDS || (node->kind == NODE_WINDOW && !node->inputs[0]->snapshot);
}

/* Whether it is one that the choice of snapshots added. */
static inline bool is_added(const struct node *node)
{
	return node->kind == NODE_MATERIALIZE || (node->kind == NODE_SORT && node->count < 0) ||
	       (node->kind == NODE_WINDOW && !is_source_window(node));
}

static inline bool is_limit(const struct node *node)
{
	return node->kind == NODE_RANK || (node->kind == NODE_SORT && node->count >= 0);
}

/* conversion.c */
void conversion_start(struct conversion *conversion);
/* Gives up with the error that is set; or else because the checkpoint does not suit the plan. */
__attribute__((noreturn)) void conversion_abandon(struct conversion *conversion);

static inline void conversion_check(struct conversion *conversion, bool good)
{
	if (!good)
		conversion_abandon(conversion);
}

/* Reads a piece into one of the scratch tables. */
struct hash_table *conversion_read(struct conversion *conversion, size_t slot, int64_t piece, size_t word_count);
/* Puts the operator's row for the one in `old_values` into `new_values`. */
void conversion_convert_row(struct conversion *conversion, const struct op *op);
/* The same for an old row as a tuple. */
void conversion_read_row(struct conversion *conversion, const struct op *op, const uint8_t *tuple);
/* Adds `new_values` to a Z-set, as a key after a prefix. */
struct entry *conversion_hold_row(struct conversion *conversion, struct zset *zset, struct hash_table_key prefix,
				  size_t width, int64_t weight);
/* Columns of one row, with the types of those values. */
const struct vector *conversion_columns(struct conversion *conversion, const struct value *values, size_t count);
/* Has an operator send `new_values` to its parent; or has a source take them, as a row of that time. */
void conversion_send(struct conversion *conversion, struct op *op, int64_t weight);
void conversion_give(struct conversion *conversion, struct op *source, int64_t time, int64_t weight);
/* What it sends is dropped unless it is `heard`. */
void conversion_tick(struct conversion *conversion, struct op *op, bool heard);
/* For the whole query, in the operators' own time. */
void conversion_mark(struct conversion *conversion, int64_t from, int64_t to, enum quality quality);

/* One of so many possibilities, from 0. */
size_t conversion_guess(struct conversion *conversion, size_t count);
/* Forgets the old plan, so that the next attempt guesses otherwise. False if all have been tried. */
bool conversion_guess_again(struct conversion *conversion);

/* old_root.c */
/* Makes the guesses, finds each grouping's calls and folds, and returns how many of the root's columns were there. */
size_t old_root_guess(struct conversion *conversion);
/* The columns that followed those. */
struct exprs old_root_hidden(struct conversion *conversion);

/* old_plan.c: fills in the counterparts, and checks them. */
void old_plan_find(struct conversion *conversion);

/* old_sources.c */
/* The source of a scan or a partial aggregate; or of an operator whose rows a tumbling window used to get merged. */
struct old_source *old_source_of_rows(struct conversion *conversion, struct op *op, struct old_row *old);
/* The leaf that was a whole SELECT. `top` gives its answer, whose first `width` columns are shown. */
void old_source_of_select(struct conversion *conversion, struct op *top, struct op *outputs, size_t width);
/* A leaf that merged nothing. */
void old_source_of_packets(struct conversion *conversion, struct op *scan);
size_t old_source_part(const struct conversion *conversion, const struct old_source *source);
/* The place of the total that serves that fold of a call, or NO_COLUMN. */
size_t old_total_find(const struct exprs *totals, enum fold_kind kind, const struct expr *call);
/* Gives its grouping the row in `old_values`, as one of the scheduler's present. */
void old_source_merge_row(struct conversion *conversion, const struct old_source *source, int64_t weight);
/* Gives the new operators what it held. */
void old_source_convert(struct conversion *conversion, const struct old_source *source);

/* old_leaf.c */
struct old_leaf *old_leaf_new(struct conversion *conversion, const struct old_source *source);
void old_leaf_check(struct conversion *conversion, const struct old_source *source);
struct hash_table *old_leaf_read(struct conversion *conversion, const struct old_source *source, int64_t base);
/* Into `old_values`, unless it is `other`, and `totals`. */
void old_leaf_read_group(struct conversion *conversion, const struct old_source *source,
			 const struct hash_table *groups, const struct entry *group);

/* old_groups.c */
/* The place of the fold that serves a call, or NO_COLUMN. */
size_t old_fold_find(const struct exprs *folds, const struct expr *call);
size_t old_group_words(const struct exprs *folds);
/* Reads an old grouping into the scratch tables, and returns the one of its groups. */
struct hash_table *old_groups_read(struct conversion *conversion, const struct old_node *node);
/* Of one that no row ever left. Returns the group's weight, and fills in `totals`. */
int64_t old_group_totals(struct conversion *conversion, const struct old_node *node, const struct entry *group);
/* `new_values` has the group's keys, and for group_add_values then the fold's values. */
void group_add_total(struct conversion *conversion, struct group_table *table, struct entry *group, size_t fold,
		     const struct old_total *total, int64_t times);
void group_add_values(struct conversion *conversion, struct group_table *table, struct entry *group, size_t fold,
		      size_t width, int64_t count, int64_t times);
void old_groups_convert(struct conversion *conversion, struct op *op, bool sends);

/* old_forecast.c */
void old_forecast_convert(struct conversion *conversion, struct op *op);

/* old_operators.c */
/* Whether an operator's present answer follows from what it and those below it hold. */
bool can_send_again(const struct node *node);
void old_operators_convert(struct conversion *conversion);
