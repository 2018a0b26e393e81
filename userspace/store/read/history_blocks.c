#include "userspace/store/read/history_blocks.h"

#include <stdlib.h>

#include "userspace/store/cold/slab.h"
#include "userspace/system/work_queue.h"

enum {
	LARGE_BODY = 1 << 20,      /* nothing is read ahead of a larger block, and its memory is not kept */
	READER_MEMORY = 512 << 10, /* of a cold reader, before it unpacks */
	MERGE_MEMORY = 512 << 10,  /* and more, if it merges rows */
	CELL_MEMORY = 16,          /* what unpacking takes for each value, on average */
};

struct slot {
	struct history_block block;
	struct cold_reader *near_reader, *far_reader; /* each is made when it is first needed */
	bool unchecked;                               /* the body has been read, and should have the checksum `sum` */
	int64_t sum;
	bool unpack_failed;
};

struct history_blocks {
	struct history_blocks_options options;
	struct search_clause time_clause;
	struct search time_search; /* for far blocks, which their summaries then nearly always rule out */
	struct block_walk walk;
	struct place place; /* of the last block that was read */
	bool read_large, ended;
	struct error failure; /* that ended the reading; or of no kind */

	size_t threads;
	struct work_queue *queue;
	struct slot *slots, *given;
};

static bool is_cold(const struct history_block *block)
{
	return block->answers.tier == TIER_COLD && !block->damaged;
}

/* On any thread. With one thread, nothing is unpacked until it is known to be needed. */
static void unpack_block(void *context, size_t place, size_t thread)
{
	const struct history_blocks *blocks = context;
	struct slot *slot = &blocks->slots[place];
	struct error ignored;

	(void)thread;
	if (slot->unchecked && !answers_have_body_sum(&slot->block.answers, slot->sum))
		slot->block.damaged = true;
	slot->unpack_failed = blocks->threads > 1 && is_cold(&slot->block) &&
			      !cold_unpack(slot->block.reader, &slot->block.answers.body, &ignored);
}

static size_t thread_memory(const struct history_blocks_options *options)
{
	size_t columns = SLAB_GRADE_COLUMNS;

	for (size_t i = 0; i < options->heading->count; i++)
		columns += !options->wanted || options->wanted[i];
	return SLOTS_PER_THREAD * (LARGE_BODY + READER_MEMORY + (options->merge ? MERGE_MEMORY : 0) +
				   slab_row_limit(options->heading) * columns * CELL_MEMORY);
}

struct history_blocks *history_blocks_open(const struct history_blocks_options *options, struct error *error)
{
	struct history_blocks *blocks = malloc(sizeof *blocks);
	size_t threads =
		options->filter->output ? threads_within(options->threads, options->memory, thread_memory(options)) : 1;

	if (!blocks) {
		error_no_memory(error);
		return NULL;
	}
	*blocks = (struct history_blocks){
		.options = *options,
		.time_clause = { .tests = (struct search_test *)&options->filter->time, .count = 1 },
		.time_search = { .clauses = &blocks->time_clause, .count = 1 },
		.walk.database = options->database,
		.place = { .last_end = options->after, .id = INT64_MAX },
		.threads = threads,
		.slots = calloc(work_queue_slots(threads), sizeof *blocks->slots),
	};
	if (blocks->slots)
		blocks->queue = work_queue_open(
			&(struct work_queue_options){ .threads = threads, .run = unpack_block, .context = blocks },
			error);
	else
		error_no_memory(error);
	if (blocks->queue)
		return blocks;
	history_blocks_close(blocks);
	return NULL;
}

void history_blocks_close(struct history_blocks *blocks)
{
	if (!blocks)
		return;
	work_queue_close(blocks->queue);
	for (size_t i = 0; blocks->slots && i < work_queue_slots(blocks->threads); i++) {
		struct slot *slot = &blocks->slots[i];

		cold_close(slot->near_reader);
		cold_close(slot->far_reader);
		free(slot->block.answers.summary.bytes);
		free(slot->block.answers.body.bytes);
	}
	walk_free(&blocks->walk);
	free(blocks->slots);
	free(blocks);
}

/* Whether all of a cold block's answers are new, and lie well within the time that is asked for. */
static bool is_played_whole(const struct history_blocks *blocks, const struct history_block *block)
{
	const struct history_range *range = &blocks->options.filter->range;

	for (size_t i = 0; i < block->contents.count; i++) {
		const struct cold_tick *tick = &block->contents.ticks[i];

		if (!place_is_after((struct place){ .last_end = tick->last_end, .id = tick->id }, block->previous) ||
		    tick->last_end > blocks->options.newest || tick->tick.end >= range->to ||
		    tick->tick.end <= range->from || tick->tick.end - 1 == range->from)
			return false;
	}
	return true;
}

static bool begin_cold(struct history_blocks *blocks, struct slot *slot, struct error *error)
{
	const struct history_blocks_options *options = &blocks->options;
	struct history_block *block = &slot->block;
	struct cold_reader **reader = block->far ? &slot->far_reader : &slot->near_reader;

	if (!*reader && block->far) {
		*reader = cold_open(options->heading, &blocks->time_search, NULL, error);
	} else if (!*reader) {
		*reader = cold_open(options->heading, options->search, options->wanted, error);
		if (*reader && options->merge && !cold_merge(*reader, options->merge, error))
			return false;
	}
	block->reader = *reader;
	if (!*reader || !cold_begin(*reader, &blocks->walk.answers.summary, &block->contents, error))
		return false;
	if (options->merge && is_played_whole(blocks, block))
		cold_promise_all(*reader);
	return true;
}

/* Reads the block that the walk has come to. The walk works in the slot's buffers. */
static bool read_found(struct history_blocks *blocks, struct slot *slot, struct error *error)
{
	const struct filter *filter = blocks->options.filter;
	struct block_walk *walk = &blocks->walk;
	struct history_block *block = &slot->block;
	bool cold = walk->answers.tier == TIER_COLD;

	block->previous = blocks->place;
	block->far = filter->output && filter_reads_time(filter) &&
		     !filter_touches(filter, walk->answers.start, walk->answers.place.last_end);
	block->contents = (struct cold_contents){ .needs_body = true };
	if (cold && !walk->damaged && !begin_cold(blocks, slot, error))
		return false;
	slot->unchecked = block->contents.needs_body && (!cold || filter->output);
	if (slot->unchecked && !walk_read_unchecked(walk, &slot->sum, error))
		return false;
	block->damaged = walk->damaged;
	blocks->place = walk->answers.place;
	blocks->read_large = walk->answers.body.size > LARGE_BODY;
	return true;
}

static void read_ahead(struct history_blocks *blocks)
{
	struct slot *slot = &blocks->slots[work_queue_free_slot(blocks->queue)];
	struct block_walk *walk = &blocks->walk;

	walk->answers = slot->block.answers;
	blocks->ended = !walk_to(walk, blocks->options.query, blocks->place, &blocks->failure) || !walk->found ||
			walk->answers.first_end > blocks->options.newest || !read_found(blocks, slot, &blocks->failure);
	walk_release(walk);
	slot->block.answers = walk->answers;
	walk->answers = (struct answers){ 0 };
	if (!blocks->ended)
		work_queue_submit(blocks->queue);
}

bool history_blocks_next(struct history_blocks *blocks, const struct history_block **block, struct error *error)
{
	struct slot *slot = blocks->given;

	if (slot && blocks->threads > 1 && slot->block.answers.body.capacity > LARGE_BODY) {
		free(slot->block.answers.body.bytes);
		slot->block.answers.body = (struct buffer){ 0 };
	}
	while (!blocks->ended && !work_queue_is_full(blocks->queue) &&
	       !(blocks->read_large && work_queue_length(blocks->queue)))
		read_ahead(blocks);
	*block = NULL;
	if (!work_queue_length(blocks->queue)) {
		if (blocks->failure.kind)
			*error = blocks->failure;
		return !blocks->failure.kind;
	}
	slot = blocks->given = &blocks->slots[work_queue_collect(blocks->queue)];
	*block = &slot->block;
	blocks->options.database->damaged |= slot->block.damaged;
	/* The failure is to be met where one thread would meet it, if at all. */
	return !slot->unpack_failed ||
	       cold_begin(slot->block.reader, &slot->block.answers.summary, &slot->block.contents, error);
}
