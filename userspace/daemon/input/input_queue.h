/* The calls that wait for one query's executor, oldest first. They are numbered from 1 for the life of the query, so
 * one number says how far its saved state or its stored answers have got. */
#pragma once

#include "userspace/daemon/input/input_chunk.h"
#include "userspace/engine/executor_call.h"

struct queued_call {
	struct executor_call call; /* without its rows, which the chunk has */
	struct chunk *chunk;       /* of a CALL_TAKE, CALL_LOSE or CALL_PUSH */
	/* For the first two: which of the chunk's cells holds each of the scan's totals. */
	uint8_t places[CELL_LIMIT];
	uint8_t place_count;
	bool estimated; /* as in struct partials */
	bool paced;     /* a feed waits for it */
	bool recovered; /* it comes from the log that the last daemon left */

	uint64_t number;
	uint64_t log_string; /* the string of the input log that has it */
	int64_t queued_at;   /* on the daemon's work clock */
	size_t memory;       /* with its chunk's, which other queues may share */
	struct queued_call *next;
};

/* Zeroed but for the budget, it is empty. */
struct input_queue {
	struct budget *budget;
	struct queued_call *first, *last;
	uint64_t added; /* the number of the latest call; it may have left */
	size_t memory;  /* of its calls */

	/* The first call, while its chunk is given to the executor a batch at a time. */
	bool open;
	size_t given; /* rows */
	struct layout layout;
	struct cell cells[CELL_LIMIT];
	struct partials partials;
	struct loss loss;
	struct row_batch rows;
	struct buffer scratch; /* for `rows` */
};

/* Copies the call, gives it the next number, and holds its chunk. False without memory. */
bool input_queue_add(struct input_queue *queue, const struct queued_call *call, struct error *error);
/* Removes the first call. */
void input_queue_pop(struct input_queue *queue);
/* Removes the calls up to that number, but for the first if it is open: the executor may still point into its rows. */
void input_queue_drop(struct input_queue *queue, uint64_t last);
void input_queue_clear(struct input_queue *queue);

/* Gives the next step of the first call: the call itself, or one with the next batch of its chunk. What that points to
 * lasts until the next step. `plan` is the query's. */
bool input_queue_step(struct input_queue *queue, const struct plan *plan, struct executor_call *step,
		      struct error *error);
/* Whether every step of the first call has been given. */
bool input_queue_is_given(const struct input_queue *queue);
