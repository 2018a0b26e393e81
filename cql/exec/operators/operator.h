/* The interface of an operator: one running node of a circuit. To add a kind, write a file beside this one with its
 * struct op_type, and list that in operator.c.
 *
 * An operator works in steps, each of about one batch. A step may send one batch to the parent, and may name the next
 * step. The scheduler runs that once the parent has finished with the batch, perhaps after a pause for other queries.
 * Until an operator's steps have ended it is given nothing new, and the batch that it was given stays valid. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/accuracy/rng.h"
#include "cql/exec/batch_expr.h"
#include "cql/exec/state/row_keys.h"
#include "cql/exec/state/sorted_runs.h"
#include "cql/plan/plan.h"

struct op;
struct scheduler;

/* False with the scheduler's error set. */
typedef bool op_step(struct op *op);

/* For a stream, its rows from `from` to before `to`. For an answer, what it was at the ticks after `from` and up to
 * `to`. A `from` of INT64_MIN is the beginning. */
struct period {
	int64_t from, to;
};

/* Where `explain` has a node described. */
struct describer {
	const struct plan *plan;
	__attribute__((format(printf, 2, 3))) void (*text)(const struct describer *to, const char *format, ...);
	/* Writes nothing if there are none, or the only one is NULL. */
	void (*exprs)(const struct describer *to, const char *before, const struct expr *const *exprs, size_t count);
};

/* `size`, `describe` and `push` are required. */
struct op_type {
	size_t size; /* of a struct whose first member is its struct op */
	void (*describe)(const struct node *node, const struct describer *to);
	void (*start)(struct op *op, struct arena *arena);
	/* The rows come from its `side`th input. */
	bool (*push)(struct op *op, size_t side, const struct row_batch *rows);

	/* At a tick of its schedule: first every operator lets go of what has expired, and then each ticks, inputs
	 * first. */
	op_step *expire, *tick;
	op_step *finish; /* after the last tick */
	/* The next time at which it has work, or INT64_MAX. */
	int64_t (*next_tick)(const struct op *op);
	/* The time before which its ticks, from `first` on, only repeat themselves, or 0; and does that many at once.
	 */
	int64_t (*idle_until)(const struct op *op, int64_t first);
	bool (*repeat)(struct op *op, int64_t ticks);

	/* A step that would free memory now, or NULL. Unless it may be `lossy`, the step changes no answer. */
	op_step *(*relief)(const struct op *op, bool lossy);
	size_t (*other_memory)(const struct op *op); /* that it holds outside its Z-sets and panes */
	/* About how much more memory its next tick will take, here and above. Live, room for that is made beforehand,
	 * as only an idle operator can move groups to `other`. */
	size_t (*tick_memory)(const struct op *op);
	/* Its Z-sets are about to be emptied; and they have been emptied or restored. */
	op_step *reset, *rebuild;
	op_step *before_spill; /* writes to `runs` what it keeps outside its Z-sets */

	/* Turns a period of its own into the period of its inputs that lies behind it. False if there is none. */
	bool (*depends_on)(const struct op *op, struct period *period);
	/* Adds what it knows of that period's quality to the verdict on its inputs. */
	void (*judge)(const struct op *op, struct period period, struct verdict *verdict);
	/* Sets `op->row` to the `other` row of its last answer, if that has one. */
	bool (*other_row)(struct op *op);

	bool takes_keyless; /* else such rows are dropped before it */
	bool takes_times;   /* rows may come to it before their time */
	bool timeless;      /* its answer follows from the rows that it holds, whenever they came */
	bool holds_back;    /* it sends changes only when it ticks, so it ticks before any answer out of turn */
};

const struct op_type *op_type_of(const struct node *node);

enum { OP_MARKS = 4 };

struct op {
	const struct op_type *type;
	const struct node *node;
	struct scheduler *scheduler;
	struct op *parent; /* or NULL */
	size_t side;

	/* All its state. The rest of its struct must follow from these. */
	struct zset *zsets;
	size_t zset_count;
	struct sorted_runs *runs; /* for each Z-set, what has been spilled of it */
	struct pane_list panes;
	int64_t marks[OP_MARKS];
	int64_t lossy_until;       /* the last tick whose answer lacks rows that it had no memory for; or 0 */
	double largest;            /* of the values that will be summed; INFINITY once one has been below zero */
	struct hash_table derived; /* an index that follows from the rest */

	struct rng rng;    /* its own, so that its draws do not depend on how rows are batched */
	int64_t last_tick; /* INT64_MAX until the input ends */
	struct value *row; /* as wide as its node's */
	struct row_batch out;
	struct arena texts; /* made by expressions over the batch in hand */

	/* The work under way. */
	bool running;
	struct op *caller; /* runs again when this one has ended; or NULL */
	const struct row_batch *sending;
	op_step *next_step;
	struct {
		const struct zset *zset;
		size_t offset, skipped_word;
		int64_t factor;
		op_step *then;
	} cursor;
};

/* Where an operator is no more than a struct op, it needs no such macro. */
#define OP_OWNER(type, pointer) CONTAINER_OF(pointer, type, op)

/* For `start`. */
struct batch_shape op_shape(const struct op *op, struct arena *arena, size_t side);
void op_make_output(struct op *op, struct arena *arena);
/* Gives it so many Z-sets, which are hashed and have one word until it says otherwise. */
void op_make_zsets(struct op *op, struct arena *arena, size_t count);

/* These end a step. `then` may be NULL. */
static inline bool op_then(struct op *op, op_step *then)
{
	op->next_step = then;
	return true;
}

static inline bool op_send(struct op *op, const struct row_batch *rows, op_step *then)
{
	op->sending = rows->count ? rows : NULL;
	return op_then(op, then);
}

/* Sends the live rows of a Z-set, with their weights times `factor`. If `skipped_word` is not 0, that word of an entry
 * says how many bytes of its key come before the row. */
bool op_send_zset(struct op *op, const struct zset *zset, int64_t factor, size_t skipped_word, op_step *then);

/* Sends one batch of at most `most` of them from `*offset` on, and moves that past it. */
bool op_send_batch(struct op *op, const struct zset *zset, size_t *offset, size_t most, op_step *then);

/* For a join to a table. Rows that have lost their keys cannot be looked up, but they belong in the `other` row of the
 * groups above. So they go on with NULL for the table's columns, in a batch that `start` makes. */
struct row_batch op_make_unmatched(const struct op *op, struct arena *arena);
bool op_send_unmatched(struct op *op, struct row_batch *unmatched, const struct row_batch *rows);

/* Adds each row's weight to its entry. Keyless rows get entries of their own. */
bool op_add_rows(struct op *op, struct zset *zset, const struct row_batch *rows);

/* For `next_tick`: the next of its schedule if it has work, or else none. */
int64_t op_tick_if(const struct op *op, bool due);
/* The tick that will answer the rows which are passing; INT64_MAX if only the end does. */
int64_t op_tick_in_hand(const struct op *op);
/* Notes that it has dropped rows which its answers up to that tick would have had. */
void op_lose(struct op *op, int64_t until);
size_t op_memory(const struct op *op);

/* Returns the size of a value that will be summed, and notes the largest. */
double op_gauge(struct op *op, struct value value);
/* Notes the largest of a column of them. */
void op_gauge_column(struct op *op, const struct vector *values, size_t count);
/* The same as op_gauge for an expression over `op->row`. */
double op_gauge_expr(struct op *op, const struct expr *expr);
/* Notes how far an estimator is off in the pane of that length that is passing, or with 0 at all times. */
void op_note_sample_error(struct op *op, int64_t pane, struct sample_error error);
/* For `judge`: each row below has met at most so many rows of a table. */
void verdict_multiply(struct verdict *verdict, int64_t fanout);
