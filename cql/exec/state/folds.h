/* The folds of a circuit's groups. Unlike those of aggregate_state.h they can also give a row back. */
#pragma once

#include "cql/exec/operators/operator.h"
#include "cql/exec/state/aggregate_state.h"
#include "cql/exec/state/treap.h"

/* Each fold's words start with a count of its values. */
enum keeps {
	KEEPS_COUNT,
	KEEPS_SUM,      /* 128 bits */
	KEEPS_REAL_SUM, /* exact, as are */
	KEEPS_MOMENTS,  /* the sums of the values and of their squares */
	KEEPS_INTEGER,  /* the least, the greatest or the OR, where no row ever leaves */
	KEEPS_TREE,     /* the root of its values */
};

struct group_fold {
	const struct expr *call;
	enum keeps keeps;
	size_t offset;
	size_t summed; /* 1 + the column, if every row just adds that INT; else 0 */
	/* The tree of a MIN or MAX leaves out the values that can never be the answer. */
	bool only_best; /* as no row ever leaves */
	bool in_turn;   /* as rows leave in the order that they came: those that a later one has beaten */
};

/* The values of all folds and groups are one Z-set. A key is the fold's number, the group's key and the value. */
enum { VALUE_GROUP_SIZE = TREE_WORDS, VALUE_WORDS };

struct folds {
	struct op *op;
	struct zset *groups, *values;
	struct group_fold *items;
	size_t count;
};

/* Lays them out after `offset` words, and returns the words in all. */
size_t folds_start(struct folds *folds, struct arena *arena, size_t offset);
/* Gives a row to one fold of a group. It does not move the group. */
bool folds_feed(struct folds *folds, size_t which, struct entry *group, const struct feed *feed,
		const struct value *row, int64_t weight);

/* The same for `count` values that add up to `value`, if the fold is KEEPS_SUM. */
static inline void fold_sum(int64_t *words, const struct value *value, int64_t count, int64_t weight)
{
	state_add_sum(words + 1, (__int128)value->integer * weight);
	words[0] += count * weight;
}

/* What `call`, which the fold serves, is finished from. A TEXT lasts until the next row is fed. */
void folds_read(const struct folds *folds, size_t which, const struct entry *group, const struct expr *call,
		struct folded *folded);
bool folds_are_empty(const struct folds *folds, const struct entry *group);
/* Whether the fold needs none of its values. */
static inline bool fold_merges(const struct group_fold *fold)
{
	return fold->keeps != KEEPS_TREE && !fold->call->distinct;
}

/* Empties a group's folds, and adds those that merge to another's. Its values stay until folds_sweep. */
void folds_move(const struct folds *folds, struct entry *from, struct entry *to);
/* Removes the dead values and groups, and the values of those groups. */
bool folds_sweep(struct folds *folds);
/* After the values have moved. */
void folds_relink(struct folds *folds);
