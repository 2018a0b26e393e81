/* A Z-set that has been spilled: runs of its entries in a temporary file, each in the order of their keys. Merging the
 * runs gives all the entries in that order, with those of one key next to each other. */
#pragma once

#include "cql/exec/state/sorter.h"

/* Zeroed, it has no runs. */
struct sorted_runs {
	struct hash_table model; /* with no entries */
	struct buffer runs;      /* where each lies */
	struct buffer readers;   /* while they are merged */
	struct buffer output;
	const struct entry *entry; /* the present one of the merge; NULL after the last */
};

static inline bool runs_exist(const struct sorted_runs *runs)
{
	return runs->runs.size;
}

/* Moves all of a Z-set's entries into new runs, and frees it. */
bool runs_add(struct sorted_runs *runs, struct zset *zset, struct error *error);
/* These set `runs->entry`, which lasts until the next call. The runs can be merged again and again. */
bool runs_begin(struct sorted_runs *runs, struct error *error);
bool runs_next(struct sorted_runs *runs, struct error *error);
/* Moves all the runs of `from`, which has had a Z-set added, to `to` as one run. */
bool runs_join(struct sorted_runs *to, struct sorted_runs *from, struct error *error);
size_t runs_count(const struct sorted_runs *runs);
void runs_discard_first(struct sorted_runs *runs, size_t count);
void runs_free(struct sorted_runs *runs);

static inline struct hash_table_key runs_key(const struct sorted_runs *runs)
{
	return (struct hash_table_key){ .bytes = hash_table_key(&runs->model, runs->entry),
					.size = runs->entry->key_size };
}
