/* The rows of fed streams, held once for all the ROWS windows that have them.
 *
 * Each fed row has a position: a number that no other row of any stream has, and that is one more than that of the row
 * before it in its part. A block has one column of SHARED_BLOCK_ROWS consecutive positions. The first window to get a
 * row copies it into the blocks of the columns that it needs, and later ones find it there. So no window waits for
 * another, and only columns that some window needs are kept. Each window is charged an equal part of its blocks. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/types/row_batch.h"

enum { SHARED_BLOCK_ROWS = 2048 };
#define SHARED_POSITION_LIMIT (INT64_C(1) << 61) /* positions are above 0, and below this */

enum shared_row_state { SHARED_ROW_ABSENT, SHARED_ROW_UNSAVED, SHARED_ROW_SAVED };

struct shared_block {
	int64_t key;    /* not negative; made of its positions and its column */
	size_t holders; /* windows. With none it has no rows, and lasts only while it has pins. */
	size_t pins;    /* saved states that need it */
	size_t memory, saved_size;
	uint8_t *states; /* an enum shared_row_state for each row */
	struct vector rows;
	struct shared_texts *texts;
};

/* Zeroed, it is empty; and it is so again once nothing is held or pinned. */
struct shared_rows {
	void *blocks; /* a tree of tsearch(3) */
};

/* Or NULL. */
struct shared_block *shared_rows_find(const struct shared_rows *shared, int64_t key);
/* Frees a block that has neither holders nor pins. */
void shared_rows_tidy(struct shared_rows *shared, struct shared_block *block);

/* Moves `*first` to the next row in that state before `end`, and returns how many in a row are so; or 0. */
size_t shared_block_next_run(const struct shared_block *block, enum shared_row_state state, size_t *first, size_t end);
/* Of `count` rows from `first` on, copies those that are absent from the start of `from`, and leaves them in `state`.
 */
bool shared_block_fill(struct shared_block *block, size_t first, size_t count, struct vector from,
		       enum shared_row_state state, struct error *error);

/* Consecutive rows within one block, and that block of each of a window's columns. */
struct shared_span {
	int64_t position;
	size_t count;
	struct shared_block *blocks[];
};

struct shared_column {
	size_t place; /* in the stream */
	enum type type;
};

/* The shared rows of one window, oldest first. Set the first four members, and leave the rest zero. */
struct shared_queue {
	struct shared_rows *shared;
	struct budget *budget;
	const struct shared_column *columns;
	size_t width;
	struct buffer spans;
	size_t first;              /* the offset of the oldest span */
	size_t charged;            /* to the budget, for blocks. That is never refused, and may pass its limit. */
	struct shared_queue *next; /* of the same query */
};

static inline size_t shared_span_size(const struct shared_queue *queue)
{
	return sizeof(struct shared_span) + queue->width * sizeof(struct shared_block *);
}

/* NULL at the end. */
static inline struct shared_span *shared_span_at(const struct shared_queue *queue, size_t offset)
{
	return offset < queue->spans.size ? (struct shared_span *)(queue->spans.bytes + offset) : NULL;
}

#define shared_queue_for_each(queue, name)                                                                             \
	for (struct shared_span *name = shared_span_at(queue, (queue)->first); name;                                   \
	     name = shared_span_at(queue, (size_t)((uint8_t *)name - (queue)->spans.bytes) + shared_span_size(queue)))

/* The memory of the blocks of one span, if they were full of rows like these, of which there must be some. */
size_t shared_span_memory(const struct row_batch *like);
/* Adds rows from that position on. With no `columns` their blocks are only held, to be filled from saved state. */
bool shared_queue_add(struct shared_queue *queue, int64_t position, size_t count, const struct vector *columns,
		      struct error *error);
/* Points `columns` at the oldest rows, of which there must be some, and returns how many lie there. They stay valid
 * until they are dropped. */
size_t shared_queue_peek(const struct shared_queue *queue, struct vector *columns);
/* At most as many as were peeked at. */
void shared_queue_drop(struct shared_queue *queue, size_t count);
/* Empties it. */
void shared_queue_free(struct shared_queue *queue);
/* Brings its charge up to date, as other windows take and leave its blocks. */
void shared_queue_recharge(struct shared_queue *queue);
/* Whether all its rows are in their blocks, as they must be once saved state has been restored. */
bool shared_queue_is_whole(const struct shared_queue *queue);
