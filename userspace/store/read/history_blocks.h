/* Reads the blocks of one definition in order of time. With several threads it reads a few blocks ahead, and has the
 * cold ones unpacked meanwhile. Only the caller's thread uses the database, and no transaction stays open. */
#pragma once

#include "userspace/store/block_table.h"
#include "userspace/store/read/time_filter.h"

struct history_blocks_options {
	struct database *database;
	int64_t query;
	const struct heading *heading;
	int64_t after;  /* the first block is the first that ends after this */
	int64_t newest; /* and none begins with an answer that ends after this */

	/* Which rows are wanted. With no `output` in the filter, a cold block's body is not read. */
	const struct filter *filter;
	const struct search *search;
	const bool *wanted;
	const struct row_merge *merge; /* or NULL */

	size_t threads, memory; /* the most that may unpack, and the bytes that they may take if they are several */
};

struct history_block {
	struct answers answers;
	struct place previous; /* of the block before it */
	bool damaged;          /* as in struct block_walk */
	bool far;              /* it was stored outside the time asked for, but some of its rows may be of that time */

	/* If it is cold and not damaged, it has been begun with this reader. */
	struct cold_reader *reader;
	struct cold_contents contents;
};

struct history_blocks;

/* All that the options point to must last. */
struct history_blocks *history_blocks_open(const struct history_blocks_options *options, struct error *error);
/* Takes NULL too. */
void history_blocks_close(struct history_blocks *blocks);
/* `*block` lasts until the next call, and is NULL after the last. An error comes after the blocks before it. */
bool history_blocks_next(struct history_blocks *blocks, const struct history_block **block, struct error *error);
