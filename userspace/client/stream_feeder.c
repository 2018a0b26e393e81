#include "userspace/client/stream_feeder.h"

#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/exec/sink/result_block.h"
#include "cql/syntax/parser.h"
#include "cql/types/time_parse.h"
#include "cql/types/tuple.h"
#include "userspace/control/connection.h"
#include "userspace/control/definitions.h"
#include "userspace/input/rows/row_reader.h"
#include "userspace/kernel/clock.h"
#include "userspace/system/work_queue.h"

/* How long the daemon may be silent: at first, and then while it holds the feed back. */
#define TIMEOUT (60 * SECOND)
#define FEED_TIMEOUT (600 * SECOND)

enum {
	BATCH_VALUES = 2 * SCHEMA_COLUMN_LIMIT,
	CHUNK_SIZE = REQUEST_ROWS_LIMIT - 64, /* the rest is for the end of the block */
	ROW_SIZE_LIMIT = CHUNK_SIZE - 64,     /* and for its start */
	WAIT_MS = 100,                        /* a signal may come just before a wait */
};

struct feeder {
	struct notices *notices;
	const char *runtime_dir, *name;
	char *declaration;
	struct arena arena;
	struct rows *rows;
	struct budget budget;
	struct recorder recorder;
	uint64_t read, oversized;    /* rows */
	char began[VALUE_TEXT_SIZE]; /* when the first rows were sent, in ns since the epoch; or "" */
	struct value values[BATCH_VALUES];
};

static bool open_rows(struct feeder *feeder, const char *path, struct error *error)
{
	jmp_buf exhausted;

	feeder->declaration = definitions_ask(feeder->runtime_dir, feeder->name, TIMEOUT, error);
	if (!feeder->declaration)
		return false;
	feeder->arena.exhausted = &exhausted;
	if (setjmp(exhausted))
		return error_no_memory(error);

	const char *text = feeder->declaration;
	const struct ast_script *script = parse_script(&feeder->arena, text, strlen(text), error);

	feeder->arena.exhausted = NULL;
	if (!script || !script->definition_count ||
	    script->definitions[script->definition_count - 1].schema.name == NULL)
		return error_set(error, ERROR_USAGE,
				 "'%s' is not a stream; only one declared with CREATE STREAM can be fed", feeder->name);
	feeder->rows =
		rows_open(&(struct rows_options){ .name = feeder->name,
						  .path = path,
						  .declared = &script->definitions[script->definition_count - 1].schema,
						  .notices = feeder->notices,
						  .threads = threads_default() },
			  error);
	if (feeder->rows)
		recorder_start(&feeder->recorder, rows_schema(feeder->rows)->count, &feeder->budget);
	return feeder->rows;
}

/* Sends the rows that wait, and waits for the daemon to take them. */
static bool send_chunk(struct feeder *feeder, bool last, struct error *error)
{
	struct recorder *recorder = &feeder->recorder;
	struct request request = { .kind = REQUEST_FEED, .name = feeder->name, .text = feeder->began, .last = last };
	struct block *block = NULL;

	if (recorder->bytes.size &&
	    !(recorder->sink.end(&recorder->sink, error) && recorder_take(recorder, &block, error)))
		return false;
	if (block && !*feeder->began)
		snprintf(feeder->began, sizeof feeder->began, "%" PRId64, clock_real());
	if (block) {
		request.rows = block->bytes;
		request.size = block->size;
	}

	bool good = (!block && !last) || connection_ask(feeder->runtime_dir, &request, FEED_TIMEOUT,
							&(struct reply_handler){ .notices = feeder->notices }, error);

	block_release(block);
	return good;
}

static bool add_row(struct feeder *feeder, const struct value *values, struct error *error)
{
	struct recorder *recorder = &feeder->recorder;
	size_t size = 1 + recorder->column_count * TUPLE_VALUE_SIZE;

	feeder->read++;
	for (size_t i = 0; i < recorder->column_count; i++)
		size += values[i].type == TYPE_TEXT ? values[i].text.length : 0;
	if (size > ROW_SIZE_LIMIT) {
		if (!feeder->oversized++)
			notices_say(feeder->notices, "row %" PRIu64 " is larger than the 255 KiB that the daemon takes",
				    feeder->read);
		return true;
	}
	if (recorder->bytes.size + size > CHUNK_SIZE && !send_chunk(feeder, false, error))
		return false;
	return (recorder->bytes.size ||
		recorder->sink.begin(&recorder->sink, &(struct tick){ .start = TICK_NO_START }, error)) &&
	       recorder->sink.row(&recorder->sink, values, GRADE(QUALITY_EXACT), error);
}

/* What came before damage in the input, or before a signal, is delivered too. */
bool feeder_run(struct feeder *feeder, const volatile sig_atomic_t *stop, struct error *error)
{
	size_t width = feeder->recorder.column_count, count;
	enum rows_status status = ROWS_MORE;
	struct error damage;

	while (status == ROWS_MORE && !*stop) {
		// NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a stream has a column
		status = rows_read(feeder->rows, feeder->values, BATCH_VALUES / width, &count, &damage);
		for (size_t i = 0; i < count; i++)
			if (!add_row(feeder, feeder->values + i * width, error))
				return false;
		if (count || status != ROWS_MORE)
			continue;
		if (!send_chunk(feeder, false, error))
			return false;
		poll(&(struct pollfd){ .fd = rows_descriptor(feeder->rows), .events = POLLIN }, 1, WAIT_MS);
	}
	if (!send_chunk(feeder, true, error))
		return false;
	if (status == ROWS_FAILED) {
		*error = damage;
		return false;
	}
	if (feeder->oversized)
		return error_set(error, ERROR_INCOMPLETE, "rows were left out as too large: %" PRIu64,
				 feeder->oversized);
	return !rows_bad_count(feeder->rows) || error_set(error, ERROR_INCOMPLETE, "only the good rows were fed");
}

struct feeder *feeder_open(const char *runtime_dir, const char *name, const char *path, struct notices *notices,
			   struct error *error)
{
	struct feeder *feeder = calloc(1, sizeof *feeder);

	if (!feeder) {
		error_no_memory(error);
		return NULL;
	}
	feeder->notices = notices;
	feeder->runtime_dir = runtime_dir;
	feeder->name = name;
	feeder->budget.limit = SIZE_MAX;
	if (open_rows(feeder, path, error))
		return feeder;
	feeder_close(feeder);
	return NULL;
}

void feeder_close(struct feeder *feeder)
{
	if (!feeder)
		return;
	recorder_free(&feeder->recorder);
	rows_close(feeder->rows);
	arena_free(&feeder->arena);
	free(feeder->declaration);
	free(feeder);
}
