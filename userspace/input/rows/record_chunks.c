#include "userspace/input/rows/record_chunks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/system/work_queue.h"

enum {
	LEAST_STRETCH = 2 * CHUNK_SIZE, /* bytes; it takes the main reader past a chunk that was put back */
	MOST_STRETCH = 64 << 20,
	CHUNK_TREE_LIMIT = 1 << 20, /* a row of JSON that needs more memory is left to the main reader */
};

struct chunk {
	char *text; /* with room for TEXT_PADDING after it */
	size_t size;
	struct record_place start, end; /* their lines count from 0 */
	bool whole;                     /* it was parsed to its end */
};

struct chunk_parser {
	struct text_reader text;
	struct records *records;
};

struct record_chunks {
	struct records *records;
	struct chunk_job *job;
	size_t threads;
	struct work_queue *queue;
	struct chunk *slots;
	struct chunk_parser *parsers; /* by thread */

	/* The stretch that the main reader reads, or last read. */
	uint64_t stretch_offset, stretch_line;
	size_t stretch_size;

	bool chunked;    /* the main reader has stopped for chunks */
	bool cuts_ended; /* no more can be cut until the main reader has gone on */
	size_t chunk_size;
	struct record_place next_start;
};

static bool open_parser(struct chunk_parser *parser, const struct records *parent)
{
	struct records *records = parser->records = parent->fork(parent, &parser->text);

	if (!records)
		return false;
	memcpy(records->skipped, parent->skipped, sizeof records->skipped);
	if (records->apply_skipped)
		records->apply_skipped(records);
	return true;
}

static void parse_chunk(void *context, size_t slot, size_t thread)
{
	struct record_chunks *chunks = context;
	struct chunk *chunk = &chunks->slots[slot];
	struct chunk_parser *parser = &chunks->parsers[thread];

	chunk->whole = false;
	if (!parser->records && !open_parser(parser, chunks->records))
		return;
	text_reader_of_chunk(&parser->text, chunk->text, chunk->size);
	parser->records->at = chunk->start;
	parser->records->tree_limit = MIN(chunks->records->tree_limit, CHUNK_TREE_LIMIT);
	chunk->whole = chunks->job->parse(chunks->job, parser->records, slot) && parser->text.ran_out &&
		       !text_reader_left(&parser->text);
	chunk->end = parser->records->at;
}

static void begin_stretch(struct record_chunks *chunks)
{
	chunks->chunked = false;
	chunks->stretch_offset = text_reader_offset(chunks->records->text);
	chunks->stretch_line = chunks->records->at.line;
}

struct record_chunks *record_chunks_open(struct records *records, struct chunk_job *job, size_t threads,
					 struct error *error)
{
	struct record_chunks *chunks = malloc(sizeof *chunks);

	if (!chunks) {
		error_no_memory(error);
		return NULL;
	}
	*chunks = (struct record_chunks){ .records = records,
					  .job = job,
					  .threads = threads,
					  .slots = calloc(work_queue_slots(threads), sizeof *chunks->slots),
					  .parsers = calloc(threads, sizeof *chunks->parsers),
					  .stretch_size = LEAST_STRETCH };
	begin_stretch(chunks);
	if (chunks->slots && chunks->parsers)
		chunks->queue = work_queue_open(
			&(struct work_queue_options){ .threads = threads, .run = parse_chunk, .context = chunks },
			error);
	else
		error_no_memory(error);
	if (chunks->queue)
		return chunks;
	record_chunks_close(chunks);
	return NULL;
}

void record_chunks_close(struct record_chunks *chunks)
{
	if (!chunks)
		return;
	work_queue_close(chunks->queue);
	for (size_t i = 0; chunks->slots && i < work_queue_slots(chunks->threads); i++)
		free(chunks->slots[i].text);
	for (size_t i = 0; chunks->parsers && i < chunks->threads; i++)
		if (chunks->parsers[i].records)
			chunks->parsers[i].records->close(chunks->parsers[i].records);
	free(chunks->slots);
	free(chunks->parsers);
	free(chunks);
}

/* If the main reader has read its stretch. */
static bool begin_chunks(struct record_chunks *chunks)
{
	const struct records *records = chunks->records;
	uint64_t size = text_reader_offset(records->text) - chunks->stretch_offset;
	uint64_t line_size = size / (records->at.line - chunks->stretch_line + 1) + 1;

	if (size < chunks->stretch_size)
		return false;
	chunks->chunk_size = MIN(line_size * MIN(chunks->job->line_limit, CHUNK_SIZE) * 3 / 4, CHUNK_SIZE);
	chunks->next_start = records->at;
	chunks->next_start.line = 0;
	chunks->cuts_ended = false;
	chunks->chunked = true;
	return true;
}

/* The end of the text, and any damage, is left for the main reader to meet. */
static bool cut_chunk(struct record_chunks *chunks)
{
	struct text_reader *text = chunks->records->text;
	struct chunk *chunk = &chunks->slots[work_queue_free_slot(chunks->queue)];
	struct error ignored;

	while (text_reader_left(text) < chunks->chunk_size)
		if (text->ended || !text_reader_more(text, &ignored))
			return false;
	if (!chunk->text)
		chunk->text = malloc(CHUNK_SIZE + TEXT_PADDING);
	if (!chunk->text)
		return false;
	chunk->start = chunks->next_start;
	chunk->size = chunks->records->cut(chunks->records, text->next, chunks->chunk_size, &chunks->next_start);
	if (!chunk->size)
		return false;
	memcpy(chunk->text, text->next, chunk->size);
	text->next += chunk->size;
	work_queue_submit(chunks->queue);
	return true;
}

static bool guessed_right(const struct record_place *guess, const struct record_place *real)
{
	return guess->column == real->column && guess->after_return == real->after_return &&
	       guess->begun == real->begun && guess->in_array == real->in_array;
}

/* Puts back a chunk that has been collected, and those that are still in the queue. */
static bool put_back(struct record_chunks *chunks, const struct chunk *collected, struct error *error)
{
	struct text_reader *text = chunks->records->text;

	for (size_t place = work_queue_length(chunks->queue); place--;) {
		const struct chunk *chunk = &chunks->slots[work_queue_slot(chunks->queue, place)];

		if (!text_reader_put_back(text, chunk->text, chunk->size, error))
			return false;
	}
	work_queue_cancel(chunks->queue);
	return text_reader_put_back(text, collected->text, collected->size, error);
}

enum chunk_status record_chunks_next(struct record_chunks *chunks, struct error *error)
{
	struct record_place *at = &chunks->records->at;

	if (!chunks->chunked && !begin_chunks(chunks))
		return CHUNK_NONE;
	while (!chunks->cuts_ended && !work_queue_is_full(chunks->queue))
		chunks->cuts_ended = !cut_chunk(chunks);
	if (work_queue_length(chunks->queue)) {
		size_t slot = work_queue_collect(chunks->queue);
		const struct chunk *chunk = &chunks->slots[slot];
		uint64_t line = at->line;

		if (chunk->whole && guessed_right(&chunk->start, at) && chunks->job->accept(chunks->job, slot)) {
			*at = chunk->end;
			at->line += line;
			chunks->stretch_size = LEAST_STRETCH / 2;
			return CHUNK_ACCEPTED;
		}
		if (!put_back(chunks, chunk, error))
			return CHUNK_FAILED;
	}
	chunks->stretch_size = MIN(2 * chunks->stretch_size, MOST_STRETCH);
	begin_stretch(chunks);
	return CHUNK_NONE;
}
