#include "userspace/daemon/queries/saved_rows.h"

#include <stdlib.h>

#include "cql/exec/state/checkpoint_version.h"
#include "userspace/engine/packed_rows.h"

enum { STRING_SIZE = 256 << 10 }; /* of text; a string ends with the value that passes it */

static int64_t piece_of(int64_t key)
{
	return -1 - key;
}

static void mark_unsaved(struct shared_block *block)
{
	for (size_t at = 0, count;
	     block->holders && (count = shared_block_next_run(block, SHARED_ROW_SAVED, &at, SHARED_BLOCK_ROWS));)
		memset(block->states + at, SHARED_ROW_UNSAVED, count);
}

static void count_string(struct standing_context *context, struct shared_block *block, size_t size)
{
	block->saved_size += size;
	context->saved_rows_size += size;
}

struct rows_writer {
	struct standing_context *context;
	struct packer packer;
	struct buffer string;
};

/* Writes one string, of rows from `first` on and at most `most`. */
static bool write_string(struct rows_writer *writer, struct shared_block *block, size_t first, size_t most,
			 struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(writer->context->batch, INPUT_LOG_OWNER);
	struct packer *packer = &writer->packer;
	size_t count = 0;

	for (size_t text_size = 0; count < most && text_size < STRING_SIZE; count++) {
		struct value value = vector_get(&block->rows, first + count);

		text_size += value.type == TYPE_TEXT ? value.text.length : 0;
	}
	writer->string.size = 0;
	pack_varint(packer, &writer->string, first);
	packed_rows_write(packer, &writer->string, &block->rows, 1, first, count);
	if (packer->failed || !checkpoint_append(&own.checkpoint, 0, piece_of(block->key), writer->string.bytes,
						 writer->string.size, error))
		return false;
	memset(block->states + first, SHARED_ROW_SAVED, count);
	count_string(writer->context, block, writer->string.size);
	return true;
}

static bool write_span(struct rows_writer *writer, const struct shared_span *span, size_t width, struct error *error)
{
	size_t first = (size_t)span->position % SHARED_BLOCK_ROWS;

	for (size_t i = 0; i < width; i++) {
		struct shared_block *block = span->blocks[i];

		for (size_t at = first, count;
		     (count = shared_block_next_run(block, SHARED_ROW_UNSAVED, &at, first + span->count));)
			if (!write_string(writer, block, at, count, error))
				return false;
	}
	return true;
}

static bool write_unsaved(struct standing *query, struct error *error)
{
	const struct shared_queue *queue = executor_shared_queues(query->executor);
	struct rows_writer writer = { .context = query->context };
	bool good = true;

	if (!queue)
		return true;
	packer_open(&writer.packer, error);
	for (; queue; queue = queue->next)
		shared_queue_for_each(queue, span)
			good = good && write_span(&writer, span, queue->width, error);
	free(writer.string.bytes);
	packer_close(&writer.packer);
	return good;
}

bool saved_rows_pin(struct standing *query, struct error *error)
{
	struct pinned_blocks *pinned = &query->saved.pinned;
	const struct shared_queue *queues = executor_shared_queues(query->executor);
	size_t count = 0;

	for (const struct shared_queue *queue = queues; queue; queue = queue->next)
		shared_queue_for_each(queue, span)
			count += queue->width;
	*pinned = (struct pinned_blocks){ 0 };
	if (!count)
		return true;
	pinned->items = (struct shared_block **)calloc(count, sizeof(void *));
	if (!pinned->items)
		return error_no_memory(error);
	for (const struct shared_queue *queue = queues; queue; queue = queue->next)
		shared_queue_for_each(queue, span)
			for (size_t i = 0; i < queue->width; i++)
				(pinned->items[pinned->count++] = span->blocks[i])->pins++;
	return true;
}

/* With no batch, the store keeps the blocks. */
static bool unpin(struct standing_context *context, struct pinned_blocks *pinned, struct batch *batch,
		  struct error *error)
{
	bool good = true;

	for (size_t i = 0; i < pinned->count; i++) {
		struct shared_block *block = pinned->items[i];

		if (--block->pins)
			continue;
		good = good && (!batch || batch_drop_piece(batch, INPUT_LOG_OWNER, piece_of(block->key), error));
		context->saved_rows_size -= block->saved_size;
		block->saved_size = 0;
		mark_unsaved(block);
		shared_rows_tidy(&context->shared_rows, block);
	}
	free((void *)pinned->items);
	*pinned = (struct pinned_blocks){ 0 };
	return good;
}

bool saved_rows_write(struct standing *query, struct error *error)
{
	struct pinned_blocks old = query->saved.pinned;
	bool good = saved_rows_pin(query, error) && write_unsaved(query, error);

	return unpin(query->context, &old, good ? query->context->batch : NULL, error) && good;
}

bool saved_rows_unpin(struct standing *query, struct error *error)
{
	return unpin(query->context, &query->saved.pinned, query->context->batch, error);
}

void saved_rows_forget(struct standing *query)
{
	unpin(query->context, &query->saved.pinned, NULL, NULL);
}

void saved_rows_distrust(struct standing *queries)
{
	for (const struct standing *query = queries; query; query = query->next)
		for (size_t i = 0; i < query->saved.pinned.count; i++)
			mark_unsaved(query->saved.pinned.items[i]);
}

/* A block that no restored state needs is dropped. */
bool saved_rows_restore(struct standing_context *context, int64_t piece, const uint8_t *bytes, size_t size,
			bool *damaged, struct error *error)
{
	struct shared_block *block = shared_rows_find(&context->shared_rows, piece_of(piece));

	if (!block || !block->holders)
		return batch_drop_piece(context->batch, INPUT_LOG_OWNER, piece, error);
	*damaged = !checkpoint_verify(0, piece, bytes, &size);
	if (*damaged)
		return true;

	struct error why = { 0 };
	struct unpacker unpacker = { .budget.limit = SIZE_MAX, .error = &why };
	struct slice from = { .at = bytes, .end = bytes + size };
	struct row_batch rows = { .columns = &(struct vector){ .type = block->rows.type }, .width = 1 };
	struct buffer memory = { 0 };
	size_t first = unpack_varint(&unpacker, &from, SHARED_BLOCK_ROWS);

	*damaged = unpacker.failed || !packed_rows_read(from, &rows, &memory, &unpacker.budget, &why) ||
		   first + rows.count > SHARED_BLOCK_ROWS ||
		   !shared_block_fill(block, first, rows.count, *rows.columns, SHARED_ROW_SAVED, &why);
	count_string(context, block, size);
	free(memory.bytes);
	return !why.starved || error_no_memory(error);
}

bool saved_rows_are_whole(const struct standing *query)
{
	const struct shared_queue *queue = executor_shared_queues(query->executor);

	while (queue && shared_queue_is_whole(queue))
		queue = queue->next;
	return !queue;
}
