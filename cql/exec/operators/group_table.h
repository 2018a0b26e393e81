/* What the operators for GROUP BY share: a hash table of groups, each with the state of accumulator.h, and the ways in
 * which rows get into it and groups out of it. */
#pragma once

#include "cql/exec/scheduler.h"
#include "cql/exec/state/accumulator.h"
#include "cql/exec/state/value_counts.h"

/* The keys of the two groups that make up `other`. No tuple is such a byte. */
enum {
	KEY_EVICTED = TUPLE_UNUSED, /* groups that were too light to keep */
	KEY_LOST,                   /* rows whose keys never came */
};

enum { GROUP_FROZEN = 1 }; /* a flag: it keeps no values any more, so its distinct counts stay as they are */
enum { GROUPS };           /* the first Z-set. Its entries' first word is the weight, but it does not count the dead. */
enum { WATCHED };          /* the first mark: the time that rates are over */

struct group_fold {
	struct zset *values; /* for DISTINCT or a treap: its keys are a group's key and a value. Else NULL. */
	/* The treap of a MIN or MAX leaves out the values that can never be the answer. */
	bool only_best; /* as no row ever leaves */
	bool in_turn;   /* as rows leave in the order that they came: those that a later one has beaten */
	bool counted;   /* it has a table of value_counts in place of a treap, and uses `values` only to spill */
	bool from_keys; /* so rows that lost their keys leave it unknown */
	enum { NUMBERS_NOT_APART, NUMBERS_IN_QUEUE, NUMBERS_IN_TREE } numbers; /* see group_numbers.h */
};

struct group_table {
	struct op op;
	struct state_layout layout;
	struct group_fold *folds;
	struct grouped_input *group_inputs;
	struct value_counts counts; /* of the folds that are `counted` */
	size_t most_at_once;        /* rows that its folds can take */
	bool has_rates;
	bool always;  /* it has one group, even of no rows */
	size_t older; /* how many words on a group's older extremes lie, in a sliding window; else 0 */
	/* Optional: is told before a group changes; and says that a new key may not have a group. */
	bool (*before_change)(struct group_table *table, struct entry *group);
	int64_t noted_flag; /* of a group of which it need not be told again; or 0 */
	bool (*refuses)(const struct group_table *table, struct hash_table_key key);

	int64_t *nothing, *other; /* states */
	bool other_lost;
	/* Groups whose measure loses to this cannot be in the answer. */
	struct {
		const struct accumulator *measure; /* or NULL */
		int64_t value;
		bool descending;
	} bar;
	op_step *after_spilled;
	size_t sent; /* groups, of the answer under way */
};

static inline struct group_table *group_table_of(const struct op *op)
{
	return OP_OWNER(struct group_table, op);
}

void group_table_describe(const struct node *node, const struct describer *to);
/* The operator has so many Z-sets of its own, the groups included. */
void group_table_start(struct group_table *table, struct arena *arena, size_t own_zsets, bool flags);
bool group_table_add(struct group_table *table, struct zset *groups, size_t side, const struct row_batch *rows);
/* Finds or makes the group of a key that is no tuple, or with a `size` of 0 of the empty one. NULL on error. */
int64_t *group_table_enter_special(struct group_table *table, struct zset *groups, uint8_t key, size_t size);

/* The time that the answer now being made has watched, if it has rates. */
int64_t group_table_watched(const struct group_table *table);
/* Whether it has its one group now, even if that has no rows. */
bool group_table_has_zero(const struct group_table *table);
/* Into `op->row`, after the keys. `group` is NULL for one of no rows. */
void group_table_read(struct group_table *table, const struct entry *group);
/* Sends every group, but those that lose to the bar. It takes `other` first. */
bool group_table_send(struct group_table *table, op_step *then);
/* For the operator that sorts them. A bar that is no INT is none. */
void group_table_set_bar(struct op *op, size_t measure, struct value bar, bool descending);
/* Notes the `other` group as it is now; and gives that, as op_type.other_row. */
void group_table_take_other(struct group_table *table);
bool group_table_other_row(struct op *op);
/* False if a sum overflows as it stands. */
bool group_table_sums_fit(const struct op *op, struct error *error);
