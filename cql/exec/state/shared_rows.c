#include "cql/exec/state/shared_rows.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/schema.h"

/* The bytes of the TEXT values that were copied together. */
struct shared_texts {
	struct shared_texts *next;
	char bytes[];
};

static int by_key(const void *a, const void *b)
{
	int64_t one = ((const struct shared_block *)a)->key, other = ((const struct shared_block *)b)->key;

	return (one > other) - (one < other);
}

struct shared_block *shared_rows_find(const struct shared_rows *shared, int64_t key)
{
	struct shared_block **found =
		(struct shared_block **)tfind(&(struct shared_block){ .key = key }, &shared->blocks, by_key);

	return found ? *found : NULL;
}

void shared_rows_tidy(struct shared_rows *shared, struct shared_block *block)
{
	if (block->holders || block->pins)
		return;
	tdelete(block, &shared->blocks, by_key);
	free(block);
}

static struct shared_block *enter_block(struct shared_rows *shared, int64_t key)
{
	struct shared_block *block = shared_rows_find(shared, key);

	if (block || !(block = malloc(sizeof *block)))
		return block;
	*block = (struct shared_block){ .key = key };
	if (tsearch(block, &shared->blocks, by_key))
		return block;
	free(block);
	return NULL;
}

static size_t block_memory(enum type type)
{
	return SHARED_BLOCK_ROWS * (vector_row_size(type) + 1);
}

/* The values, the NULLs and the states are one allocation. */
static bool make_rows(struct shared_block *block, enum type type)
{
	uint8_t *bytes = malloc(block_memory(type));

	if (!bytes)
		return false;
	block->memory = block_memory(type);
	block->states = memset(bytes + block->memory - SHARED_BLOCK_ROWS, SHARED_ROW_ABSENT, SHARED_BLOCK_ROWS);
	block->rows = (struct vector){ .type = type,
				       .nulls = (bool *)block->states - SHARED_BLOCK_ROWS,
				       .integers = (int64_t *)bytes };
	return true;
}

static void free_rows(struct shared_block *block)
{
	for (struct shared_texts *texts; (texts = block->texts); free(texts))
		block->texts = texts->next;
	free(block->rows.integers);
	block->rows = (struct vector){ 0 };
	block->states = NULL;
	block->memory = 0;
}

size_t shared_block_next_run(const struct shared_block *block, enum shared_row_state state, size_t *first, size_t end)
{
	const uint8_t *start = memchr(block->states + *first, (int)state, end - *first), *stop = block->states + end;

	if (!start)
		return 0;
	for (int other = SHARED_ROW_ABSENT; other <= SHARED_ROW_SAVED; other++)
		if (other != (int)state)
			stop = memchr(start, other, (size_t)(stop - start)) ?: stop;
	*first = (size_t)(start - block->states);
	return (size_t)(stop - start);
}

static size_t text_size(const struct value *values, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += values[i].type == TYPE_TEXT ? values[i].text.length : 0;
	return size;
}

/* Gives the values texts of the block's own. */
static bool copy_texts(struct shared_block *block, struct value *values, size_t count, struct error *error)
{
	size_t size = sizeof(struct shared_texts) + text_size(values, count);
	struct shared_texts *texts = malloc(size);

	if (!texts)
		return error_no_memory(error);
	texts->next = block->texts;
	block->texts = texts;
	block->memory += size;
	for (size_t i = 0, at = 0; i < count; i++) {
		if (values[i].type != TYPE_TEXT)
			continue;
		values[i].text.bytes = memcpy(texts->bytes + at, values[i].text.bytes, values[i].text.length);
		at += values[i].text.length;
	}
	return true;
}

bool shared_block_fill(struct shared_block *block, size_t first, size_t count, struct vector from,
		       enum shared_row_state state, struct error *error)
{
	for (size_t at = first, run; (run = shared_block_next_run(block, SHARED_ROW_ABSENT, &at, first + count));) {
		struct vector to = vector_from(block->rows, at), absent = vector_from(from, at - first);

		memcpy(to.nulls, absent.nulls, run);
		memcpy(to.integers, absent.integers, run * (vector_row_size(to.type) - sizeof(bool)));
		if (to.type == TYPE_TEXT && !copy_texts(block, to.values, run, error))
			return false;
		memset(block->states + at, (int)state, run);
	}
	return true;
}

static void set_charge(struct shared_queue *queue, size_t charge)
{
	queue->budget->used += charge - queue->charged;
	queue->charged = charge;
}

static size_t part_of(const struct shared_block *block)
{
	return block->memory / block->holders;
}

static struct shared_block *hold_block(struct shared_queue *queue, int64_t position, struct shared_column column)
{
	struct shared_block *block =
		enter_block(queue->shared, position / SHARED_BLOCK_ROWS * SCHEMA_COLUMN_LIMIT + (int64_t)column.place);

	if (!block)
		return NULL;
	if (block->holders ? block->rows.type != column.type : !make_rows(block, column.type)) {
		shared_rows_tidy(queue->shared, block);
		return NULL;
	}
	block->holders++;
	set_charge(queue, queue->charged + part_of(block));
	return block;
}

static void release_blocks(struct shared_queue *queue, struct shared_block *const *blocks, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		set_charge(queue, queue->charged - MIN(part_of(blocks[i]), queue->charged));
		if (!--blocks[i]->holders)
			free_rows(blocks[i]);
		shared_rows_tidy(queue->shared, blocks[i]);
	}
}

size_t shared_span_memory(const struct row_batch *like)
{
	size_t memory = 0;

	for (const struct vector *column = like->columns; column < like->columns + like->width; column++) {
		memory += block_memory(column->type);
		if (column->type == TYPE_TEXT)
			memory += text_size(column->values, like->count) * SHARED_BLOCK_ROWS / like->count;
	}
	return memory;
}

/* The newest span stays even if it is empty, as the next rows will probably go into its blocks. */
static void drop_empty_span(struct shared_queue *queue)
{
	struct buffer *spans = &queue->spans;
	struct shared_span *oldest = shared_span_at(queue, queue->first);

	if (oldest->count || queue->first + shared_span_size(queue) == spans->size)
		return;
	release_blocks(queue, oldest->blocks, queue->width);
	queue->first += shared_span_size(queue);
	if (2 * queue->first < spans->size)
		return;
	spans->size -= queue->first;
	memmove(spans->bytes, spans->bytes + queue->first, spans->size);
	queue->first = 0;
}

/* The span whose next row has that position. NULL on error. */
static struct shared_span *open_span(struct shared_queue *queue, int64_t position, struct error *error)
{
	size_t size = shared_span_size(queue);
	struct shared_span *span = queue->spans.size ? shared_span_at(queue, queue->spans.size - size) : NULL;

	if (span && span->position + (int64_t)span->count == position && position % SHARED_BLOCK_ROWS)
		return span;
	span = (struct shared_span *)buffer_extend(&queue->spans, size, queue->budget, error);
	if (!span)
		return NULL;
	*span = (struct shared_span){ .position = position };
	for (size_t i = 0; i < queue->width; i++) {
		if ((span->blocks[i] = hold_block(queue, position, queue->columns[i])))
			continue;
		release_blocks(queue, span->blocks, i);
		queue->spans.size -= size;
		error_no_memory(error);
		return NULL;
	}
	return span;
}

bool shared_queue_add(struct shared_queue *queue, int64_t position, size_t count, const struct vector *columns,
		      struct error *error)
{
	for (size_t done = 0, some; done < count; done += some) {
		struct shared_span *span = open_span(queue, position + (int64_t)done, error);
		size_t first = ((size_t)position + done) % SHARED_BLOCK_ROWS;

		if (!span)
			return false;
		some = MIN(count - done, SHARED_BLOCK_ROWS - first);
		for (size_t i = 0; columns && i < queue->width; i++) {
			size_t before = part_of(span->blocks[i]);

			if (!shared_block_fill(span->blocks[i], first, some, vector_from(columns[i], done),
					       SHARED_ROW_UNSAVED, error))
				return false;
			set_charge(queue, queue->charged + part_of(span->blocks[i]) - before);
		}
		span->count += some;
		drop_empty_span(queue);
	}
	return true;
}

size_t shared_queue_peek(const struct shared_queue *queue, struct vector *columns)
{
	const struct shared_span *oldest = shared_span_at(queue, queue->first);

	for (size_t i = 0; i < queue->width; i++)
		columns[i] = vector_from(oldest->blocks[i]->rows, (size_t)oldest->position % SHARED_BLOCK_ROWS);
	return oldest->count;
}

void shared_queue_drop(struct shared_queue *queue, size_t count)
{
	struct shared_span *oldest = shared_span_at(queue, queue->first);

	oldest->position += (int64_t)count;
	oldest->count -= count;
	drop_empty_span(queue);
}

void shared_queue_free(struct shared_queue *queue)
{
	shared_queue_for_each(queue, span)
		release_blocks(queue, span->blocks, queue->width);
	set_charge(queue, 0);
	buffer_free(&queue->spans, queue->budget);
	queue->first = 0;
}

void shared_queue_recharge(struct shared_queue *queue)
{
	size_t charge = 0;

	shared_queue_for_each(queue, span)
		for (size_t i = 0; i < queue->width; i++)
			charge += part_of(span->blocks[i]);
	set_charge(queue, charge);
}

bool shared_queue_is_whole(const struct shared_queue *queue)
{
	shared_queue_for_each(queue, span) {
		size_t first = (size_t)span->position % SHARED_BLOCK_ROWS;

		for (size_t i = 0; i < queue->width; i++)
			if (memchr(span->blocks[i]->states + first, SHARED_ROW_ABSENT, span->count))
				return false;
	}
	return true;
}
