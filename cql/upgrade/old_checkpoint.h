/* Reads the pieces of a version 1 checkpoint. A piece's number is a base plus the number of a part of the query. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "cql/upgrade/upgrade.h"

/* The bases are PIECE_HEADER, these, and the start of a pane. */
#define OLD_PIECE_TABLE(which) (PIECE_HEADER + ((int64_t)(which) + 1) * 1000000)
#define OLD_PIECE_TOTAL OLD_PIECE_TABLE(100)

enum { PART_CIRCUIT, PART_FIRST_LEAF, PART_THROTTLE = 98, PART_ALERT, PART_FIRST_NODE };

/* The `which`th string of a piece. Its bytes are NULL if there is none. */
struct hash_table_key old_string(const struct old_checkpoint *old, int64_t piece, size_t which);

/* The start of a part's first pane from that time on, or INT64_MAX. */
int64_t old_next_pane(const struct old_checkpoint *old, size_t part, int64_t from);

#define for_each_old_pane(old, part, name)                                                                             \
	for (int64_t name = old_next_pane(old, part, 0); name != INT64_MAX; name = old_next_pane(old, part, name + 1))

/* Adds a piece's entries to a table that has their number of words. A later one replaces an earlier one of its key. */
bool old_read_entries(const struct old_checkpoint *old, int64_t piece, struct hash_table *table, struct error *error);
